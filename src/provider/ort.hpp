// ONNX Runtime's C++ interface, and passing errors and tensors across it.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <functional>
#include <optional>

#include "plait/array.hpp"

namespace plait::provider {

inline constexpr const char* kName = "PlaitExecutionProvider";

/// Null if `work` returns, and otherwise the status for what it throws.
OrtStatus* status_of(const std::function<void()>& work) noexcept;

void log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message);

/// Nothing if plait has no such type.
std::optional<DType> dtype_of(ONNXTensorElementDataType type);

/// It refers to the tensor's elements, which must be of a type that plait lays out alike.
Array array_of(Ort::ConstValue tensor);

/// Makes an output of strings, given each by its place in row-major order.
void write_strings(Ort::KernelContext context, size_t output, const std::vector<int64_t>& shape,
                   const std::function<std::string(size_t)>& element);

}  // namespace plait::provider

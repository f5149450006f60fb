#include "provider/ort.hpp"

#include <algorithm>

#include "plait/error.hpp"

namespace plait::provider {

OrtStatus* status_of(const std::function<void()>& work) noexcept {
  const auto status = [](OrtErrorCode code, const std::exception& error) {
    return Ort::GetApi().CreateStatus(code, error.what());
  };
  try {
    work();
    return nullptr;
  } catch (const Ort::Exception& error) {
    return status(error.GetOrtErrorCode(), error);
  } catch (const InputError& error) {
    return status(ORT_INVALID_ARGUMENT, error);
  } catch (const ModelError& error) {
    return status(ORT_INVALID_GRAPH, error);
  } catch (const UnsupportedError& error) {
    return status(ORT_NOT_IMPLEMENTED, error);
  } catch (const DeviceError& error) {
    return status(ORT_EP_FAIL, error);
  } catch (const std::exception& error) {
    return status(ORT_RUNTIME_EXCEPTION, error);
  }
}

void log(const Ort::Logger& logger, OrtLoggingLevel level, const std::string& message) {
  ORT_CXX_LOG_NOEXCEPT(logger, level, message.c_str());
}

std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  const auto dtype = static_cast<DType>(type);
  if (std::ranges::count(all_dtypes(), dtype) == 0) return std::nullopt;
  return dtype;
}

Array array_of(Ort::ConstValue tensor) {
  const Ort::TensorTypeAndShapeInfo info = tensor.GetTensorTypeAndShapeInfo();
  return {static_cast<DType>(info.GetElementType()), info.GetShape(),
          const_cast<void*>(tensor.GetTensorRawData()), nullptr};
}

void write_strings(Ort::KernelContext context, size_t output, const std::vector<int64_t>& shape,
                   const std::function<std::string(size_t)>& element) {
  Ort::UnownedValue tensor = context.GetOutput(output, shape);
  const size_t count = tensor.GetTensorTypeAndShapeInfo().GetElementCount();
  for (size_t n = 0; n < count; ++n) {
    const std::string text = element(n);
    std::ranges::copy(text, tensor.GetResizedStringTensorElementBuffer(n, text.size()));
  }
}

}  // namespace plait::provider

#include "provider/part.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "plait/deploy.hpp"
#include "plait/interop.hpp"
#include "provider/settings.hpp"

namespace plait::provider {
namespace {

NamedArrays copies_in_memory(const NamedArrays& data) {
  NamedArrays copies;
  for (const auto& [location, array] : data)
    copy_into(copies[location] = Array(array.dtype(), array.shape()), array);
  return copies;
}

/// The options, less the sizes that only other parts have.
Options for_inputs(Options options, const Values& inputs) {
  const std::vector<std::string> names = size_names_of(inputs);
  for (auto* sizes : {&options.dims, &options.hints})
    std::erase_if(*sizes,
                  [&](const auto& size) { return std::ranges::count(names, size.first) == 0; });
  return options;
}

bool fits(const Array& array, const TensorInfo& expected) {
  const auto allows = [](const Dim& dim, int64_t size) {
    return !std::holds_alternative<int64_t>(dim) || std::get<int64_t>(dim) == size;
  };
  return !expected.has_shape || std::ranges::equal(expected.shape, array.shape(), allows);
}

void* output_memory(Ort::KernelContext context, int output, DType dtype,
                    std::span<const int64_t> shape) {
  Ort::UnownedValue tensor = context.GetOutput(output, shape.data(), shape.size());
  const auto wanted = static_cast<DType>(tensor.GetTensorTypeAndShapeInfo().GetElementType());
  if (dtype != wanted) {
    throw UnsupportedError(fmt::format("plait makes output {} {}, where ONNX Runtime expects {}",
                                       output, name_of(dtype), name_of(wanted)));
  }
  return tensor.GetTensorMutableRawData();
}

}  // namespace

Part::Part(const Excerpt& excerpt, Ort::ConstGraph graph, Options options, uint64_t salt)
    : options_(std::move(options)),
      salt_(salt),
      any_shape_(write_model(excerpt, graph.GetOperatorSets(), Shapes::Any)) {
  // As with plait::compile, weights that came in memory reach the disk only if the user says so.
  const bool is_from_file = !graph.GetModelPath().empty();
  options_.cache = options_.cache.value_or(is_from_file);
  any_shape_.data = is_from_file || *options_.cache ? set_aside(any_shape_.data)
                                                    : copies_in_memory(any_shape_.data);
  const std::string bytes = write_model(excerpt, graph.GetOperatorSets()).bytes;
  expected_ = inputs_of(model_with_data(bytes, any_shape_.data));
  program_ = compile_model(bytes, for_inputs(options_, excerpt.inputs));
  const NamedLabels& labels = labels_of(*program_);
  for (const TensorInfo& output : program_->outputs())
    labels_.push_back(labels.contains(output.name) ? &labels.at(output.name) : nullptr);
}

size_t Part::weight_bytes() const {
  size_t bytes = 0;
  for (const auto& [location, array] : any_shape_.data) bytes += array.bytes();
  return bytes;
}

Program Part::compile_model(const std::string& bytes, const Options& options) const {
  Program program = compile(model_with_data(bytes, any_shape_.data), options);
  set_salt(program, salt_);
  return program;
}

const Program& Part::program_for(const std::vector<Array>& inputs) const {
  if (std::ranges::equal(inputs, expected_, fits)) return *program_;
  std::call_once(met_other_shape_, [&] {
    program_for_any_shape_ = compile_model(any_shape_.bytes, for_inputs(options_, {}));
  });
  return *program_for_any_shape_;
}

void Part::run_program(Ort::KernelContext context, const Spread& spread) const {
  std::vector<Array> inputs;
  inputs.reserve(expected_.size());
  for (size_t n = 0; n < expected_.size(); ++n) inputs.push_back(array_of(context.GetInput(n)));
  std::map<int, Array> positions;
  const auto allocate = [&](int output, DType dtype, std::span<const int64_t> shape) -> void* {
    void* const memory =
        labels_[output] == nullptr
            ? output_memory(context, output, dtype, shape)
            : (positions[output] = Array(dtype, {shape.begin(), shape.end()})).data();
    // An empty tensor has no address, but to give none would say that memory had run out.
    static std::max_align_t nowhere;
    return std::ranges::count(shape, 0) == 0 ? memory : &nowhere;
  };
  run_into(program_for(inputs), inputs, std::ref(allocate), spread);
  for (const auto& [output, array] : positions) {
    const auto* const chosen = reinterpret_cast<const int64_t*>(array.data());
    const std::vector<Labels::Item>& items = labels_[output]->items;
    write_strings(context, output, array.shape(),
                  [&](size_t n) { return std::get<std::string>(items.at(chosen[n])); });
  }
}

void Part::run(Ort::KernelContext context, const Spread& spread) const {
  try {
    if (!has_stand_in_) return run_program(context, spread);
  } catch (const UnsupportedError& refusal) {
    std::call_once(met_refusal_, [&] {
      log(context.GetLogger(), ORT_LOGGING_LEVEL_WARNING,
          fmt::format("ONNX Runtime's own kernels will run a part that plait had taken: {}",
                      refusal.what()));
      stand_in_.emplace(any_shape_, program_->threads());
      has_stand_in_ = true;
    });
  }
  stand_in_->run(context);
}

}  // namespace plait::provider

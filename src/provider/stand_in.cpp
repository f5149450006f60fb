#include "provider/stand_in.hpp"

#include <onnxruntime_session_options_config_keys.h>

#include <algorithm>

namespace plait::provider {
namespace {

Ort::SessionOptions options_for(const NamedArrays& data, int threads) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry(kOrtSessionOptionsConfigForceSpinningStop, "1");
  for (const auto& [location, array] : data) {
    options.AddExternalInitializersFromFilesInMemory(
        {location}, {reinterpret_cast<char*>(array.data())}, {array.bytes()});
  }
  return options;
}

}  // namespace

StandIn::StandIn(const Written& model, int threads)
    : session_(environment_, model.bytes.data(), model.bytes.size(),
               options_for(model.data, threads)),
      input_names_(session_.GetInputNames()),
      output_names_(session_.GetOutputNames()) {}

void StandIn::run(Ort::KernelContext context) {
  std::vector<const char*> input_names;
  std::vector<const OrtValue*> inputs;
  for (const std::string& name : input_names_) {
    input_names.push_back(name.c_str());
    inputs.push_back(context.GetInput(inputs.size()));
  }
  std::vector<const char*> output_names;
  for (const std::string& name : output_names_) output_names.push_back(name.c_str());
  std::vector<OrtValue*> made(output_names.size());
  Ort::ThrowOnError(Ort::GetApi().Run(session_, nullptr, input_names.data(), inputs.data(),
                                      inputs.size(), output_names.data(), made.size(),
                                      made.data()));
  const std::vector<Ort::Value> outputs(made.begin(), made.end());
  for (size_t n = 0; n < outputs.size(); ++n) {
    const Ort::TensorTypeAndShapeInfo info = outputs[n].GetTensorTypeAndShapeInfo();
    if (info.GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) {
      write_strings(context, n, info.GetShape(),
                    [&](size_t at) { return outputs[n].GetStringTensorElement(at); });
      continue;
    }
    const Array output = array_of(outputs[n].GetConst());
    void* const to = context.GetOutput(n, output.shape()).GetTensorMutableRawData();
    std::copy_n(output.data(), output.bytes(), static_cast<std::byte*>(to));
  }
}

}  // namespace plait::provider

// Sentence embeddings from ONNX Runtime's C++ API, with plait as its execution provider:
//
//   ./embed minilm.onnx "101 7592 2088 102" "101 1037 2936 6251 2084 2008 102"
//
// Each further argument is one sentence's tokens, and each line of output is its mean state.
#include <onnxruntime_cxx_api.h>

#include <iostream>
#include <iterator>
#include <sstream>

namespace {

Ort::SessionOptions options_with_plait(Ort::Env& environment) {
  environment.RegisterExecutionProviderLibrary("plait", PLAIT_PROVIDER);
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [](Ort::ConstEpDevice device) {
    return std::string_view(device.EpName()) != "PlaitExecutionProvider";
  });
  Ort::SessionOptions options;
  options.AppendExecutionProvider_V2(environment, devices, Ort::KeyValuePairs());
  return options;
}

void embed(Ort::Session& session, std::istringstream sentence) {
  std::vector<int64_t> ids(std::istream_iterator<int64_t>(sentence), {});
  std::vector<int64_t> ones(ids.size(), 1);
  std::vector<int64_t> zeros(ids.size(), 0);
  const int64_t length = std::ssize(ids);
  const int64_t shape[] = {1, length};

  const Ort::MemoryInfo host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
  Ort::IoBinding binding(session);
  for (const std::string& name : session.GetInputNames()) {
    int64_t* data = (name == "input_ids" ? ids : name == "attention_mask" ? ones : zeros).data();
    binding.BindInput(name.c_str(), Ort::Value::CreateTensor(host, data, length, shape, 2));
  }
  binding.BindOutput(session.GetOutputNames()[0].c_str(), host);
  session.Run(Ort::RunOptions(), binding);

  Ort::Value states = std::move(binding.GetOutputValues()[0]);  // f32[1, length, width]
  const int64_t width = states.GetTensorTypeAndShapeInfo().GetShape()[2];
  for (int64_t column = 0; column < width; ++column) {
    double sum = 0;
    for (int64_t row = 0; row < length; ++row) sum += states.At<float>({0, row, column});
    std::cout << sum / static_cast<double>(length) << (column + 1 < width ? ' ' : '\n');
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::invalid_argument("usage: embed MODEL.onnx TOKENS...");
  Ort::Env environment;
  Ort::Session session(environment, argv[1], options_with_plait(environment));
  for (int n = 2; n < argc; ++n) embed(session, std::istringstream(argv[n]));
} catch (const std::exception& error) {
  std::cerr << "embed: " << error.what() << '\n';
  return 1;
}

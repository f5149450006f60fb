// Times plait's C++ interface and ONNX Runtime's, with plait as its provider, in turns.
//
//   provider LIBRARY MODEL THREADS ROUNDS [SHAPE FILE]...
//
// Each input, in the model's order, is a shape such as "1 128" and a file of its elements. Each
// line of output has the two sides' seconds in one round.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <thread>

#include "plait/plait.hpp"

namespace {

using Clock = std::chrono::steady_clock;
constexpr std::chrono::milliseconds kTurn(100);

plait::Array read_input(plait::DType dtype, std::istringstream shape, const char* path) {
  const plait::Array array(dtype, std::vector<int64_t>(std::istream_iterator<int64_t>(shape), {}));
  std::ifstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit);
  file.read(reinterpret_cast<char*>(array.data()), static_cast<std::streamsize>(array.bytes()));
  return array;
}

Ort::Value value_of(const plait::Array& array) {
  return Ort::Value::CreateTensor(Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault),
                                  array.data(), array.bytes(), array.shape().data(),
                                  array.shape().size(),
                                  static_cast<ONNXTensorElementDataType>(array.dtype()));
}

Ort::Session open_session(Ort::Env& environment, const char* model, int threads) {
  std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
  std::erase_if(devices, [](Ort::ConstEpDevice device) {
    return std::string_view(device.EpName()) != "PlaitExecutionProvider";
  });
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  options.AddConfigEntry("session.disable_cpu_ep_fallback", "1");
  options.AppendExecutionProvider_V2(
      environment, devices,
      std::unordered_map<std::string, std::string>{{"threads", std::to_string(threads)}});
  return {environment, model, options};
}

std::vector<const char*> names_of(const std::vector<plait::TensorInfo>& tensors) {
  std::vector<const char*> names;
  for (const plait::TensorInfo& tensor : tensors) names.push_back(tensor.name.c_str());
  return names;
}

/// The median run, once the other side's threads have stopped spinning and this one's have woken.
double turn(const std::function<void()>& run) {
  std::this_thread::sleep_for(kTurn);
  run();
  std::vector<double> seconds;
  for (const Clock::time_point deadline = Clock::now() + kTurn; Clock::now() < deadline;) {
    const Clock::time_point start = Clock::now();
    run();
    seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(seconds);
  return seconds[seconds.size() / 2];
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const int threads = std::stoi(argv[3]);
  const plait::Program program = plait::compile(plait::Model::load(argv[2]), {.threads = threads});
  Ort::Env environment;
  environment.RegisterExecutionProviderLibrary("plait", argv[1]);
  Ort::Session session = open_session(environment, argv[2], threads);

  std::vector<plait::Array> arrays;
  std::vector<Ort::Value> values;
  for (char** next = argv + 5; *next != nullptr; next += 2) {
    const plait::DType dtype = program.inputs().at(arrays.size()).dtype;
    arrays.push_back(read_input(dtype, std::istringstream(next[0]), next[1]));
    values.push_back(value_of(arrays.back()));
  }
  const std::vector<const char*> inputs = names_of(program.inputs());
  const std::vector<const char*> outputs = names_of(program.outputs());
  const std::function<void()> sides[] = {[&] { program.run(arrays); },
                                         [&] {
                                           session.Run({}, inputs.data(), values.data(),
                                                       values.size(), outputs.data(),
                                                       outputs.size());
                                         }};
  for (int round = 0; round < std::stoi(argv[4]); ++round) {
    double seconds[2];
    for (const int side : {round % 2, 1 - round % 2}) seconds[side] = turn(sides[side]);
    std::cout << seconds[0] << ' ' << seconds[1] << '\n';
  }
}

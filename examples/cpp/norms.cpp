// The compiler from C++: compile a kernel, run it, save it as a library and run that.
//
//   c++ -std=c++20 norms.cpp $(pkg-config --cflags --libs plait) -o norms && ./norms
#include <cstdio>
#include <plait/deploy.hpp>
#include <plait/plait.hpp>
#include <plait/serialize.hpp>

namespace {

void print_norms(const plait::Program& program) {
  float rows[] = {3, 4, 5, 12};
  const plait::Array x(plait::DType::F32, {2, 2}, rows, nullptr);
  const std::vector<plait::Array> outputs = program.run(plait::NamedArrays{{"x", x}});
  const std::span<const float> norms = outputs[0].elements<float>();
  std::printf("%g %g\n", norms[0], norms[1]);
}

}  // namespace

int main() try {
  // plait::Model::load("model.onnx") reads a file instead.
  const plait::Model model = plait::parse(R"(
    kernel norms(x: f32[rows, n]) -> (y) {
      y[i] = sqrt(sum(k, x[i, k] * x[i, k]))
    })");
  const plait::Program program = plait::compile(model, {.threads = 2});
  print_norms(program);

  plait::save(program, "norms.so");
  print_norms(plait::load("norms.so"));
} catch (const plait::Error& error) {
  std::fprintf(stderr, "norms: %s\n", error.what());
  return 1;
}

// With no path, a model can name no external data, so this opens no file.
#include "frontend/onnx/import.hpp"
#include "fuzz/reader.hpp"
#include "ir/verify.hpp"

void plait::fuzz::read(std::string_view bytes) {
  const onnx::Source source{bytes};
  onnx::signature_of(source);
  ir::verify(onnx::import_variant(source, {}).graph);
}

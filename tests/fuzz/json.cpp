// Both formats: graphs, and lowered functions.
#include "ir/json.hpp"

#include "frontend/text/text.hpp"
#include "fuzz/reader.hpp"
#include "ir/verify.hpp"

void plait::fuzz::read(std::string_view bytes) {
  if (bytes.find("plait.functions") != std::string_view::npos) {
    ir::module_from_json(bytes);
  } else {
    ir::verify(text::elaborate(text::from_json(bytes)));
  }
}

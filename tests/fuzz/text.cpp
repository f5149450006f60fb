#include "frontend/text/text.hpp"

#include "fuzz/reader.hpp"
#include "ir/verify.hpp"

void plait::fuzz::read(std::string_view bytes) { ir::verify(text::elaborate(text::parse(bytes))); }

#include "schedule/writer.hpp"

#include <utility>

#include "base/support.hpp"

namespace plait::schedule {

using namespace ir;

Block BlockWriter::finish() {
  append(globals_, open_.front());
  return std::move(globals_);
}

Block BlockWriter::block_of(const Code& code) {
  open_.emplace_back();
  code();
  Block block = std::move(open_.back());
  open_.pop_back();
  return block;
}

Expr BlockWriter::let(const char* name, Expr value) {
  if (value.is_literal()) return value;
  const Expr var = context_.local(name, value.type());
  add(Let{var, value});
  return var;
}

Expr BlockWriter::variable(const char* name, Expr value, int lanes) {
  const Expr var = context_.local(name, value.type().with_lanes(lanes));
  add(Let{var, value, true});
  return var;
}

void BlockWriter::when(Expr condition, const Code& then, const Code& otherwise) {
  if (condition.is_literal()) {
    (condition.is_true() ? then : otherwise)();
    return;
  }
  add(If{condition, block_of(then), block_of(otherwise)});
}

void BlockWriter::loop(Expr begin, Expr end, const IndexedCode& body, Expr proceed) {
  if (end - begin == Expr(1) && begin.is_literal()) {
    body(begin);
    return;
  }
  const Expr counter = context_.local("i", kIndex);
  add(For{counter, begin, end, block_of([&] { body(counter); }), For::Kind::Serial, proceed});
}

void BlockWriter::loop_while(Expr condition, const Code& body) {
  constexpr int64_t kForever = int64_t{1} << 48;
  when(condition, [&] { loop(0, kForever, [&](Expr) { body(); }, condition); });
}

Expr BlockWriter::global(const char* name, DType dtype, Expr count) {
  const Expr pointer = context_.local(name, pointer_to(dtype));
  globals_.emplace_back(Allocate{pointer, count, Allocate::Memory::Global});
  return pointer;
}

}  // namespace plait::schedule

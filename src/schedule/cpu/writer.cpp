#include "schedule/cpu/writer.hpp"

#include <algorithm>
#include <utility>

#include "base/support.hpp"

namespace plait::schedule {

using namespace ir;

Block Writer::finish() {
  append(globals_, open_.front());
  return std::move(globals_);
}

Block Writer::block_of(const Code& code) {
  open_.emplace_back();
  code();
  Block block = std::move(open_.back());
  open_.pop_back();
  return block;
}

Expr Writer::let(const char* name, Expr value) {
  if (value.is_literal()) return value;
  const Expr var = context_.local(name, value.type());
  add(Let{var, value});
  return var;
}

Expr Writer::variable(const char* name, Expr value, int lanes) {
  const Expr var = context_.local(name, value.type().with_lanes(lanes));
  add(Let{var, value, true});
  return var;
}

void Writer::when(Expr condition, const Code& then, const Code& otherwise) {
  if (condition.is_literal()) {
    (condition.is_true() ? then : otherwise)();
    return;
  }
  add(If{condition, block_of(then), block_of(otherwise)});
}

void Writer::loop(Expr begin, Expr end, const IndexedCode& body, Expr proceed) {
  if (end - begin == Expr(1) && begin.is_literal()) {
    body(begin);
    return;
  }
  const Expr counter = context_.local("i", kIndex);
  add(For{counter, begin, end, block_of([&] { body(counter); }), For::Kind::Serial, proceed});
}

void Writer::loop_while(Expr condition, const Code& body) {
  constexpr int64_t kForever = int64_t{1} << 48;
  when(condition, [&] { loop(0, kForever, [&](Expr) { body(); }, condition); });
}

void Writer::vectors(Expr begin, Expr end, int unroll, const Exprs& pointers,
                     const std::function<void(const std::vector<Vector>&)>& body) {
  const auto bytes = [](Expr pointer) { return size_of(pointer.dtype()); };
  const DType narrowest = std::ranges::min(pointers, {}, bytes).dtype();
  Block steps;
  vector_loop(steps, {context_.local("i", kIndex), begin, end}, unroll, {}, narrowest, cpu_,
              [&](Block& step, const std::vector<Vector>& vectors) {
                append(step, block_of([&] { body(vectors); }));
              });
  append(open_.back(), steps);
}

void Writer::tasks(Expr count, const IndexedCode& body) {
  const Expr task = context_.local("task", kIndex, 0, count);
  For loop{task, 0, count, block_of([&] { body(count == Expr(1) ? Expr(0) : task); }),
           For::Kind::Thread};
  Device region{.body = std::exchange(scratch_, {})};
  region.body.emplace_back(std::move(loop));
  add(std::move(region));
}

void Writer::jobs(Expr count, Expr elements, const IndexedCode& body) {
  const Expr per_task = max(kTaskElements / max(elements, 1), 1);
  tasks(ceil_div(count, per_task), [&](Expr task) {
    const Expr first = let("first", task * per_task);
    loop(first, min(first + per_task, count), body);
  });
}

Expr Writer::scratch(const char* name, DType dtype, Expr count) {
  const Expr pointer = context_.local(name, pointer_to(dtype));
  scratch_.emplace_back(Allocate{pointer, count, Allocate::Memory::Worker});
  return pointer;
}

Expr Writer::global(const char* name, DType dtype, Expr count) {
  const Expr pointer = context_.local(name, pointer_to(dtype));
  globals_.emplace_back(Allocate{pointer, count, Allocate::Memory::Global});
  return pointer;
}

Expr Writer::lanes_of(const Vector& vector) const {
  return vector.width == 1 ? vector.first : vector.first + context_.lane(vector.width);
}

Interval part_of(Writer& writer, Expr length, Expr parts, Expr part) {
  if (parts == Expr(1)) return {0, length};
  const Expr size = part_size(length, parts);
  const Expr begin = writer.let("begin", min(part * size, length));
  return {begin, writer.let("end", min(begin + size, length))};
}

}  // namespace plait::schedule

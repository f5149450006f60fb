#include "schedule/cpu/writer.hpp"

#include <algorithm>
#include <utility>

#include "base/support.hpp"

namespace plait::schedule {

using namespace ir;

void Writer::vectors(Expr begin, Expr end, int unroll, const Exprs& pointers,
                     const std::function<void(const std::vector<Vector>&)>& body) {
  const auto bytes = [](Expr pointer) { return size_of(pointer.dtype()); };
  const DType narrowest = std::ranges::min(pointers, {}, bytes).dtype();
  Block steps;
  vector_loop(steps, {context().local("i", kIndex), begin, end}, unroll, {}, narrowest, cpu_,
              [&](Block& step, const std::vector<Vector>& vectors) {
                append(step, block_of([&] { body(vectors); }));
              });
  for (Stmt& step : steps) add(std::move(step));
}

void Writer::tasks(Expr count, const IndexedCode& body) {
  const Expr task = context().local("task", kIndex, 0, count);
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
  const Expr pointer = context().local(name, pointer_to(dtype));
  scratch_.emplace_back(Allocate{pointer, count, Allocate::Memory::Worker});
  return pointer;
}

Expr Writer::lanes_of(const Vector& vector) const {
  return vector.width == 1 ? vector.first : vector.first + context().lane(vector.width);
}

Interval part_of(Writer& writer, Expr length, Expr parts, Expr part) {
  if (parts == Expr(1)) return {0, length};
  const Expr size = part_size(length, parts);
  const Expr begin = writer.let("begin", min(part * size, length));
  return {begin, writer.let("end", min(begin + size, length))};
}

}  // namespace plait::schedule

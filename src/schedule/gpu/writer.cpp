#include "schedule/gpu/writer.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"

namespace plait::schedule::gpu {

using namespace ir;

void Writer::kernel(Expr groups, int threads, const Code& body) {
  if (groups == Expr(0)) return;
  const Expr group = context().local("group", kIndex, 0, groups);
  group_ = groups == Expr(1) ? Expr(0) : group;
  thread_ = context().local("thread", kIndex, 0, threads);
  threads_ = threads;
  shared_bytes_ = 0;
  const Block statements = block_of(body);
  Block all = std::exchange(shared_, {});
  append(all, statements);
  For members{thread_, 0, threads, std::move(all), For::Kind::Member};
  add(Device{.body = {For{group, 0, groups, {std::move(members)}, For::Kind::Thread}}});
}

void Writer::choose(std::span<const Case> cases) {
  if (cases.size() == 1) return cases[0].code();
  when(cases[0].condition, cases[0].code, [&] { choose(cases.subspan(1)); });
}

void Writer::choose_for_group(std::span<const Case> cases) {
  const auto common = std::ssize(shared_);
  choose(mapped(cases, [&](const Case& one) {
    return Case{one.condition, [&] {
                  spare_.assign(shared_.begin() + common, shared_.end());
                  one.code();
                }};
  }));
  spare_.clear();
}

void Writer::count_up(Expr count, const IndexedCode& body, const char* name, For::Kind kind) {
  if (count == Expr(0)) return;
  if (count == Expr(1)) return body(0);
  const Expr counter = context().local(name, kIndex, 0, count);
  add(For{counter, 0, count, block_of([&] { body(counter); }), kind});
}

void Writer::repeat(Expr count, const IndexedCode& body, const char* name) {
  count_up(count, body, name, For::Kind::Serial);
}

void Writer::unrolled(int count, const IndexedCode& body, const char* name) {
  count_up(count, body, name, For::Kind::Unrolled);
}

Expr Writer::index(const char* name, Expr value, Expr extent) {
  if (value.is_literal() || (value.op() == Op::Var && proves(value < extent))) return value;
  const Expr var = context().local(name, kIndex, 0, extent);
  add(Let{var, value});
  return var;
}

void Writer::within(const char* name, Expr value, Expr extent, const IndexedCode& body) {
  when(value < extent, [&] { body(index(name, value, extent)); });
}

Expr Writer::registers(const char* name, DType dtype, int count) {
  const Expr pointer = context().local(name, pointer_to(dtype));
  add(Allocate{pointer, count, Allocate::Memory::Stack});
  registers_.insert(pointer);
  return pointer;
}

Expr Writer::shared(const char* name, DType dtype, int count) {
  for (auto spare = spare_.begin(); spare != spare_.end(); ++spare) {
    const Allocate array = std::get<Allocate>(*spare);
    if (array.pointer.dtype() != dtype || array.count != Expr(count)) continue;
    spare_.erase(spare);
    return array.pointer;
  }
  shared_bytes_ +=
      static_cast<int>(round_up(int64_t{count} * size_of(dtype), target::kWidestAccess));
  if (shared_bytes_ > gpu_.shared_bytes) {
    fail<DeviceError>("a kernel needs {} bytes of shared memory, but a group on {} has {}",
                      shared_bytes_, gpu_.name, gpu_.shared_bytes);
  }
  const Expr pointer = context().local(name, pointer_to(dtype));
  shared_.emplace_back(Allocate{pointer, count, Allocate::Memory::Shared});
  return pointer;
}

Expr Writer::view(const char* name, DType dtype, Expr address) {
  const Expr pointer = context().local(name, pointer_to(dtype));
  add(Let{pointer, address});
  return pointer;
}

void Writer::store(Expr pointer, Expr index, Expr value) {
  add(Store{pointer, index, cast(pointer.dtype(), value)});
}

bool is_multiple(Expr index, Expr factor) { return exact_quotient(index, factor).has_value(); }

}  // namespace plait::schedule::gpu

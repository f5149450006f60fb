#include "schedule/gpu/lanes.hpp"

#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

constexpr int kNarrowestCopy = 4;

}  // namespace

Assignments transformed(Assignments assignments, const std::function<Expr(Expr)>& transform) {
  for (Assignment& assignment : assignments)
    assignment = {assignment.pointer, transform(assignment.index), transform(assignment.value)};
  return assignments;
}

Lanes::Lanes(Writer& out, int width)
    : out_(out),
      width_(width),
      slot_(width == 1 ? Expr(0) : out.context().local("slot", kIndex, 0, width)) {}

int Lanes::at_once(Expr pointer) const {
  return std::min(width_, target::kWidestAccess / size_of(pointer.dtype()));
}

Expr Lanes::start_of(Expr pointer, Expr index) const {
  if (width_ == 1 || width_ * size_of(pointer.dtype()) < kNarrowestCopy) return {};
  const auto line = linear_in(index, slot_);
  if (!line || line->stride != Expr(1) || !is_multiple(line->offset, at_once(pointer))) return {};
  return address(pointer, line->offset);
}

Expr Lanes::start_of(Expr load) const {
  const bool fills_zeros = load.arg(3).is_literal() && load.arg(3).bits() == 0;
  if (width_ == 1 || !fills_zeros || depends_on(load.arg(2), slot_)) return {};
  return start_of(load.arg(0), load.arg(1));
}

void Lanes::copy(Expr to, Expr from, Expr guard, bool is_async) const {
  const int count = at_once(to);
  for (int done = 0; done < width_; done += count)
    out_.add(Copy{address(to, done), address(from, done), count, guard, is_async});
}

bool Lanes::is_in_memory(Expr e) const {
  return e.op() == Op::Load && !out_.is_registers(e.arg(0));
}

bool Lanes::move(const Assignment& assignment) const {
  const auto& [pointer, index, value] = assignment;
  if (value.op() != Op::Load || value.dtype() != pointer.dtype()) return false;
  if (out_.is_registers(pointer) == out_.is_registers(value.arg(0))) return false;
  const Expr to = start_of(pointer, index);
  const Expr from = start_of(value);
  if (!to.defined() || !from.defined()) return false;
  copy(to, from, value.arg(2));
  return true;
}

Exprs Lanes::fetch(const Exprs& values) const {
  Substitution fetched;
  for (Expr e : subexpressions(values)) {
    if (!is_in_memory(e)) continue;
    if (const Expr start = start_of(e); start.defined()) {
      const Expr lanes = out_.registers("in", e.dtype(), width_);
      copy(lanes, substitute(start, fetched), substitute(e.arg(2), fetched));
      fetched[e] = load(lanes, slot_);
    } else if (width_ == 1 || !depends_on(e, slot_)) {
      fetched[e] = out_.let("in", substitute(e, fetched));
    }
  }
  return mapped(values, [&](Expr e) { return substitute(e, fetched); });
}

void Lanes::each(const Exprs& values, const Body& body) const {
  if (width_ == 1) return body(0, values);
  const Exprs fetched = fetch(values);
  out_.unrolled(width_, [&](Expr slot) {
    body(slot, mapped(fetched, [&](Expr e) { return substitute(e, {{slot_, slot}}); }));
  });
}

void Lanes::write(const Assignments& assignments) const {
  if (assignments.size() == 1 && move(assignments[0])) return;
  const Exprs starts = mapped(assignments, [&](const Assignment& a) {
    return out_.is_registers(a.pointer) ? Expr() : start_of(a.pointer, a.index);
  });
  Exprs pointers;
  Exprs parts;
  for (size_t i = 0; i < assignments.size(); ++i) {
    const auto& [pointer, index, value] = assignments[i];
    const bool is_wide = starts[i].defined();
    pointers.push_back(is_wide ? out_.registers("out", pointer.dtype(), width_) : pointer);
    append(parts, Exprs{is_wide ? slot_ : index, value});
  }
  each(parts, [&](Expr, const Exprs& at) {
    // A value that a later one builds on is computed once.
    Substitution named;
    for (size_t i = 0; i < pointers.size(); ++i) {
      Expr value = substitute(at[2 * i + 1], named);
      if (i + 1 < pointers.size() && !value.is_literal())
        value = named[at[2 * i + 1]] = out_.let("value", value);
      out_.store(pointers[i], at[2 * i], value);
    }
  });
  for (size_t i = 0; i < pointers.size(); ++i) {
    if (starts[i].defined()) copy(starts[i], pointers[i]);
  }
}

int lanes_dividing(Expr extent, int most) {
  while (!is_multiple(extent, most)) most /= 2;
  return most;
}

}  // namespace plait::schedule::gpu

#include "optimize/grouping.hpp"

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

Expr code_of(Expr value) {
  if (!value.type().is_float()) return cast(DType::U32, value);
  return bitcast(DType::U32, value) >> bit_width(DType::BF16);
}

}  // namespace

Grouping::Grouping(const Exprs& depth, size_t count, int size)
    : old_(depth.end() - static_cast<ptrdiff_t>(count), depth.end()),
      outer_(depth.begin(), depth.end() - static_cast<ptrdiff_t>(count)),
      member_(depth[0].context()->axis(size)) {
  const Expr groups = ceil_div(volume(old_), size);
  if (groups == Expr(1)) return;
  outer_.push_back(depth[0].context()->axis(groups));
  first_ = outer_.back() * size;
}

Exprs Grouping::depth() const {
  Exprs all = outer_;
  all.push_back(member_);
  return all;
}

Expr Grouping::at(Expr formula, Expr member) const {
  const Expr step = first_ + member;
  return substitute(formula, old_,
                    old_.size() == 1 ? Exprs{step} : unflatten(step, mapped(old_, extent_of)));
}

Expr Grouping::word(Expr value, int bits) const {
  const auto size = static_cast<int>(extent_of(member_).bits());
  Expr word;
  for (int member = 0; member < size; ++member) {
    const Expr exists = first_ + member < volume(old_);
    const Expr code = select(exists, code_of(guard_reads(at(value, member), exists)), 0);
    const Expr field = (code & ((1 << bits) - 1)) << member * bits;
    word = member == 0 ? field : word | field;
  }
  return cast(size * bits == bit_width(DType::U16) ? DType::U16 : DType::U32, word);
}

}  // namespace plait::optimize

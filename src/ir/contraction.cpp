#include "ir/contraction.hpp"

#include <algorithm>
#include <ranges>

#include "base/error.hpp"
#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/block_scaled.hpp"
#include "ir/paired.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::ir {
namespace {

/// As `match_contraction`, with factors of any form.
std::optional<Contraction> match_products(Expr body, const Exprs& axes, Expr column) {
  auto product = as_product(body, axes, column);
  if (!product || !has_tiles(body.dtype()) || !contains(product->columns, column))
    return std::nullopt;
  product->columns = {column};
  product->batch =
      filtered(axes, [&](Expr axis) { return axis != column && !contains(product->rows, axis); });
  return Contraction{*product, column};
}

Expr stride_of(Expr read, Expr axis) {
  const auto line = linear_in(position_read(read), axis);
  return line ? line->stride : Expr();
}

/// Whether a read is of dense panels over the first `count` depth axes.
bool reads_panels(Expr read, const PackedContraction& c, size_t count) {
  Exprs inside(c.depth.begin(), c.depth.begin() + static_cast<ptrdiff_t>(count));
  Shape extents = mapped(inside, extent_of);
  inside.push_back(c.column % c.width);
  extents.push_back(c.width);
  if (c.layout == Packing::Layout::Lanes) {
    inside.push_back(c.depth.back());
    extents.push_back(c.group);
  }
  Exprs subscripts = c.batch;
  if (const Exprs chosen = choices_in(read, c); !chosen.empty()) subscripts = chosen;
  subscripts.push_back(c.column / c.width);
  append(subscripts, inside);
  const Tensor panels = tensor_of(read);
  return std::ssize(subscripts) == panels.rank() && read == panels(subscripts) &&
         std::equal(extents.rbegin(), extents.rend(), panels.shape().rbegin());
}

/// Whether the weight depends on nothing but its reads, and its place in a group.
bool is_closed(const PackedContraction& c) {
  if (c.weight == c.b) return true;
  Substitution blanks;
  Exprs allowed;
  for (Expr read : reads_in(c.weight))
    allowed.push_back(blanks[read] = read.context()->local("blank", read.type()));
  if (c.group > 1) allowed.push_back(c.depth.back());
  const Expr formula = substitute(c.weight, blanks);
  return !formula.node().reads &&
         std::ranges::all_of(free_vars(formula), [&](Expr var) { return contains(allowed, var); });
}

[[noreturn]] void fail_packing(Tensor tensor, const char* mismatch) {
  fail<InternalError>("internal error: {} is packed for {}, but {}: {}", name_of(tensor),
                      tensor.method()->packing->instruction, mismatch, to_string(tensor));
}

/// What is not as the packing says, if anything.
const char* mismatch_in(const PackedContraction& c) {
  if (c.layout == Packing::Layout::BlockScaled) {
    if (c.depth.size() != 3 || !reads_panels(c.b, c, 2)) return "its weights are not in panels";
    if (!has_fixed_strides(c.a, c.depth) || contiguous_axes(c.a, c.depth) < 2)
      return "its runs are not contiguous";
    return c.weight == block_scaled::column_factor(c.b, c.depth.back(), c.parameters, c)
               ? nullptr
               : "its weights are not as they are stored";
  }
  if (!is_plain_read(c.a) || !has_fixed_strides(c.a, c.depth))
    return "its rows have no fixed strides";
  if (c.group > 1 && extent_of(c.depth.back()) != Expr(c.group))
    return "its last axis is not a group";
  if (!reads_panels(c.b, c, c.depth.size() - (c.group > 1 ? 1 : 0)))
    return "its weights are not in panels";
  if (c.layout == Packing::Layout::Paired) {
    const bool is_scaled = c.parameters.size() == 1 &&
                           c.weight == cast(DType::F32, c.b) * c.parameters[0] &&
                           indices_of(c.parameters[0]) == Exprs{int{paired::kScale}, c.column};
    return is_scaled ? nullptr : "its weights are not scaled by a table";
  }
  if (!std::ranges::all_of(c.parameters,
                           [&](Expr read) { return reads_panels(read, c, c.blocks); }))
    return "its parameters are not in panels";
  if (c.blocks > 0 && (contiguous_axes(c.a, c.depth) < c.block.size() ||
                       volume(c.block).integer().value_or(INT64_MAX) > Packing::kLongestBlock))
    return "its blocks are not short and contiguous";
  if (c.layout == Packing::Layout::Single)
    return is_closed(c) ? nullptr : "its weights depend on more than their codes";
  if (stride_of(c.a, c.depth.back()) != Expr(1)) return "its groups are not contiguous";
  const Expr plain =
      c.layout == Packing::Layout::Word ? field_of(c.b, c.depth.back(), c.field) : c.b;
  return c.weight == plain ? nullptr : "its weights are not as they are stored";
}

}  // namespace

bool has_tiles(DType sum) { return sum == DType::F32 || sum == DType::F64 || sum == DType::I32; }

std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column) {
  const auto c = match_products(body, axes, column);
  return c && is_plain_read(c->a) && is_plain_read(c->b) ? c : std::nullopt;
}

Exprs choices_in(Expr read, const Contraction& c) {
  if (c.batch.size() != 1) return {};
  return filtered(indices_of(read),
                  [&](Expr index) { return index.node().reads && free_vars(index) == c.batch; });
}

bool has_fixed_strides(Expr read, const Exprs& depth) {
  const Expr position = position_read(read);
  return !position.node().reads && std::ranges::all_of(depth, [&](Expr axis) {
    const auto line = linear_in(position, axis);
    return line && is_uniform(line->stride);
  });
}

size_t contiguous_axes(Expr read, const Exprs& depth) {
  size_t count = 0;
  Expr next;
  for (Expr axis : std::views::reverse(depth)) {
    const Expr stride = stride_of(read, axis);
    if (!stride.defined() || (next.defined() && stride != next)) break;
    next = stride * extent_of(axis);
    ++count;
  }
  return count;
}

Expr field_of(Expr word, Expr position, int bits, bool is_signed) {
  const Expr wide = cast(DType::I32, word);
  if (!is_signed) return (wide >> cast(DType::I32, position * bits)) & ((1 << bits) - 1);
  return (wide << cast(DType::I32, 32 - bits - position * bits)) >> (32 - bits);
}

Expr field_of(Expr word, Expr position, DType field) {
  const Expr code = field_of(word, position, bit_width(field), true);
  return field == DType::BF16 ? bitcast(DType::F32, code << bit_width(field)) : code;
}

std::optional<PackedContraction> as_packed(Tensor tensor) {
  const Method* method = tensor.method().get();
  if (method == nullptr || !method->packing) return std::nullopt;
  const auto product = tensor.rank() > 0
                           ? match_products(tensor.body(), tensor.axes(), tensor.axes().back())
                           : std::nullopt;
  if (!product || !product->b.node().reads || std::ssize(product->depth) <= method->packing->blocks)
    fail_packing(tensor, "it is not a product");
  PackedContraction c{*product, *method->packing, product->b, reads_in(product->b)};
  for (const Expr read : Exprs(c.parameters)) {
    for (const Expr choice : choices_in(read, c))
      std::erase_if(c.parameters, [&](Expr other) { return depends_on(choice, other); });
  }
  if (c.layout == Packing::Layout::Word && c.a.op() == Op::Cast) c.a = c.a.arg(0);
  c.b = std::ranges::max(c.parameters, {}, [](Expr read) { return tensor_of(read).rank(); });
  std::erase(c.parameters, c.b);
  if (c.layout == Packing::Layout::BlockScaled) {
    const auto has_codes = [](Expr read) { return is_integer(read.dtype()); };
    Exprs parts = reads_in(c.a);
    for (Exprs* reads : {&parts, &c.parameters}) std::ranges::sort(*reads, {}, has_codes);
    if (parts.size() != 2 || c.a != block_scaled::row_factor(parts[1], parts[0]))
      fail_packing(tensor, "its rows are not scaled codes");
    c.a_scale = parts[0];
    c.a = parts[1];
  }
  c.block.assign(c.depth.begin() + c.blocks, c.depth.end());
  return c;
}

void verify_packing(Tensor tensor) {
  const auto c = as_packed(tensor);
  if (const char* mismatch = c ? mismatch_in(*c) : nullptr) fail_packing(tensor, mismatch);
}

}  // namespace plait::ir

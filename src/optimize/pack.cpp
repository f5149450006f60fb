// Packing is more tensors: a constant one is computed once, when the model is compiled, and any
// other is a producer like the rest, which fusion places in a tile loop.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "optimize/layout.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"
#include "target/tiles.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Whether packing should evaluate an operand's formula, such as a scaling, rather than read it.
bool is_worth_repeating(Tensor tensor) {
  constexpr int kMostOperations = 3;
  if (tensor.kind() != TensorKind::Compute || is_reduction(tensor) || tensor.is_constant())
    return false;
  const Exprs reads = reads_in(tensor.body());
  const bool is_plain =
      reads.size() == 1 && guard_of(reads[0]).is_true() && !is_reduction(tensor_of(reads[0]));
  return is_plain && cost_of(tensor.body()) <= kMostOperations &&
         find_all(tensor.body(), Op::Checked).empty();
}

class Packer {
 public:
  Packer(Context& context, const target::Cpu& cpu) : context_(context), cpu_(cpu) {}

  void pack(Draft& draft) {
    label_ = {.origins = draft.label.origins};
    if (draft.axes.empty()) return;
    const auto c = best_contraction(draft.body, draft.axes);
    if (c && c->column == draft.axes.back()) {
      Reduction sum = reduction_of(draft.body);
      sum.values = {with_fixed_strides(*c, draft.axes) * in_panels(*c)};
      draft.body = reduce(sum);
      return;
    }
    if (draft.body.op() != Op::Reduce) return;
    draft.body = rewrite(draft.body, [&](Expr e) {
      return e.op() == Op::Read && tensor_of(e).is_constant() ? with_axis_last(e, draft) : e;
    });
  }

 private:
  /// Equal packings, as of weights that two nodes share, are made once.
  Tensor packed(const Exprs& axes, Expr body) {
    const Tensor made = define_over(context_, axes, body, label_);
    const auto twin = std::ranges::find_if(made_, [&](Tensor other) {
      return other.body() == made.body() && other.shape() == made.shape();
    });
    return twin != made_.end() ? *twin : made_.emplace_back(made);
  }

  Expr with_fixed_strides(const Contraction& c, const Exprs& axes) {
    if (has_fixed_strides(c.a, c.depth)) return c.a;
    Exprs used = filtered(axes, [&](Expr axis) { return depends_on(c.a, axis); });
    append(used, c.depth);
    return packed(used, c.a)(used);
  }

  /// See `match_packed`. The last panel is filled out with values that no result depends on.
  Expr in_panels(const Contraction& c) {
    const Expr columns = extent_of(c.column);
    const DType dtype = c.b.dtype();
    const int width =
        cpu_.lanes(dtype) * target::tile_vectors(cpu_, dtype, columns.integer().value_or(0));
    const Expr panel = context_.axis(ceil_div(columns, width));
    const Expr lane = context_.axis(width);
    const Expr source = is_worth_repeating(tensor_of(c.b)) ? expand_read(c.b) : c.b;
    const auto arranged = [&](Expr outer, Expr inner) {
      Exprs indices = filtered(c.batch, [&](Expr axis) { return depends_on(source, axis); });
      indices.push_back(outer);
      append(indices, c.depth);
      indices.push_back(inner);
      return indices;
    };
    const Expr column = panel * width + lane;
    const Expr element = guarded(substitute(source, {{c.column, column}}), column < columns);
    return packed(arranged(panel, lane), element)(arranged(c.column / width, c.column % width));
  }

  static Expr guarded(Expr value, Expr guard) {
    return rewrite(value, [&](Expr e) {
      return e.op() == Op::Read ? read(tensor_of(e), indices_of(e), guard_of(e) & guard, fill_of(e))
                                : e;
    });
  }

  /// The same read, of a copy of the constant in which the reader's last axis is the last
  /// dimension. That suits a reduction whose other operand is contiguous along that axis.
  Expr with_axis_last(Expr constant_read, const Draft& reader) {
    const Tensor tensor = tensor_of(constant_read);
    const Exprs indices = indices_of(constant_read);
    const int dim = position_of(indices, reader.axes.back());
    const bool is_vector_axis = std::ranges::any_of(reads_in(reader.body), [&](Expr other) {
      const Exprs subscripts = indices_of(other);
      return !tensor_of(other).is_constant() && !subscripts.empty() &&
             subscripts.back() == reader.axes.back();
    });
    if (dim < 0 || dim == tensor.rank() - 1 || !is_vector_axis) return constant_read;
    const auto moved = [&](Exprs items) {
      std::rotate(items.begin() + dim, items.begin() + dim + 1, items.end());
      return items;
    };
    return read(packed(moved(tensor.axes()), tensor(tensor.axes())), moved(indices),
                guard_of(constant_read), fill_of(constant_read));
  }

  Context& context_;
  const target::Cpu& cpu_;
  Label label_;
  std::vector<Tensor> made_;
};

}  // namespace

Graph pack_operands(const Graph& graph, const target::Cpu& cpu) {
  Packer packer(*graph.context, cpu);
  return rewrite_graph(graph, [&](Tensor, Draft& draft) {
    if (draft.body.defined()) packer.pack(draft);
    return Tensor();
  });
}

}  // namespace plait::optimize

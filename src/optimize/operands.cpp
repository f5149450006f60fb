// On a GPU or Trainium a reduction's operand is loaded once for a whole tile, so a test or a cast
// on the way costs next to nothing, and less than a kernel that writes a copy. Any formula can
// widen what it reads.
#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/product.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

bool widens(Expr e) {
  return e.op() == Op::Cast && !e.arg(0).type().is_index() &&
         size_of(e.arg(0).dtype()) < size_of(e.dtype());
}

/// A pad, or a scaling or the like that makes its elements no narrower.
bool is_read_through(Tensor tensor) {
  if (is_view(tensor.body()) || is_cut_short(tensor)) return true;
  const Expr source = light_source(tensor);
  return source.defined() && size_of(source.dtype()) <= size_of(tensor.dtype());
}

/// Whether `e` reads a tensor that holds nothing but a widened value.
bool reads_widened(Expr e) {
  if (e.op() != Op::Read || tensor_of(e).kind() != TensorKind::Compute) return false;
  return widens(tensor_of(e).body()) && fill_of(e) == literal(e.type(), 0);
}

class OperandReader {
 public:
  Expr through(Expr e) {
    if (e.op() != Op::Read) return e;
    const Tensor tensor = tensor_of(e);
    if (tensor.kind() != TensorKind::Compute || is_reduction(tensor)) return e;
    if (reads_widened(e))
      return cast(e.type(), through(read(narrow_form(tensor), indices_of(e), guard_of(e), 0)));
    if (!is_read_through(tensor)) return e;
    const Expr expanded = expand_read(e);
    return expanded.op() == Op::Read ? through(expanded) : expanded;
  }

 private:
  Tensor narrow_form(Tensor wide) {
    Tensor& narrow = narrow_forms_[wide];
    if (!narrow.defined()) {
      narrow = define_over(wide.context(), wide.axes(), wide.body().arg(0),
                           {.origins = wide.label().origins});
    }
    return narrow;
  }

  std::unordered_map<Tensor, Tensor> narrow_forms_;
};

}  // namespace

Graph read_through_operands(const Graph& graph) {
  OperandReader reader;
  return rewrite_graph(graph, [&](Tensor, Draft& draft) {
    if (!draft.body.defined()) return Tensor();
    const bool is_fold = draft.body.op() == Op::Reduce;
    const auto product = as_product(draft.body);
    const bool multiplies = product && product->a.op() == Op::Read && product->b.op() == Op::Read &&
                            product->a != product->b;
    draft.body = rewrite(draft.body, [&](Expr e) {
      if (e.op() != Op::Read) return e;
      const bool is_narrow = reads_widened(e) && !tensor_of(e).is_constant();
      return multiplies || is_narrow || (is_fold && moves_elements(tensor_of(e)))
                 ? reader.through(e)
                 : e;
    });
    return Tensor();
  });
}

}  // namespace plait::optimize

// Quantized models round an activation to 8 bits before each function of it, as in SiLU. The codes
// that come out then depend on nothing but one code that went in, and so are looked up in a table
// of 256.
#include <algorithm>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

constexpr int kCodes = 256;
/// A look-up takes about as long as this many operations, by permutations or by a gather.
constexpr int kLookUpCost = 24;

bool holds_codes(Tensor tensor) {
  return (tensor.dtype() == DType::U8 || tensor.dtype() == DType::I8) && !tensor.is_constant();
}

int least_code(Tensor codes) { return is_signed(codes.dtype()) ? -kCodes / 2 : 0; }

/// A tensor's element, from the position in a table of the element of `codes` at the same place.
struct OfCodes {
  Tensor codes;
  Expr value;
};

class Tabulator {
 public:
  explicit Tabulator(Context& context) : position_(context.axis(kCodes)) {}

  Tensor operator()(Tensor tensor, const Replacement& replacement) {
    const std::optional<OfCodes> function = function_of(tensor);
    if (function) {
      functions_[tensor] = *function;
    } else if (holds_codes(tensor)) {
      functions_[tensor] = {tensor, cast(tensor.dtype(), position_ + least_code(tensor))};
    }
    if (tensor.kind() != TensorKind::Compute) return {};
    const bool pays = function && holds_codes(tensor) && cost_of(function->value) >= kLookUpCost;
    const Expr body = pays ? looked_up(*function, tensor) : tensor.body();
    const Tensor made = define_over(tensor.context(), tensor.axes(),
                                    redirect_reads(body, replacement), tensor.label());
    made.method() = tensor.method();
    return made;
  }

 private:
  std::optional<OfCodes> function_of(Tensor tensor) const {
    if (tensor.kind() != TensorKind::Compute || is_reduction(tensor)) return std::nullopt;
    Tensor codes;
    Substitution values;
    for (const Expr read : reads_in(tensor.body())) {
      const auto operand = functions_.find(tensor_of(read));
      if (operand == functions_.end() || !is_plain_read(read) ||
          indices_of(read) != tensor.axes() || (codes.defined() && codes != operand->second.codes))
        return std::nullopt;
      codes = operand->second.codes;
      values[read] = operand->second.value;
    }
    const Expr value = substitute(tensor.body(), values);
    if (free_vars(value) != Exprs{position_} || !find_all(value, Op::Checked).empty())
      return std::nullopt;
    return OfCodes{codes, value};
  }

  /// The table has words, which vectors can permute.
  Expr looked_up(const OfCodes& function, Tensor tensor) const {
    const Tensor table =
        define_over(tensor.context(), {position_}, cast(DType::I32, function.value),
                    {.origins = tensor.label().origins});
    const Expr code = cast(kIndex, function.codes(tensor.axes()));
    return cast(tensor.dtype(), table({code - least_code(function.codes)}));
  }

  Expr position_;
  std::unordered_map<Tensor, OfCodes> functions_;
};

}  // namespace

Graph tabulate_codes(const Graph& graph) {
  if (std::ranges::none_of(graph.tensors(), holds_codes)) return graph;
  return replace_tensors(graph, Tabulator(*graph.context));
}

}  // namespace plait::optimize

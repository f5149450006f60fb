// What Trainium cannot do, and the host should not: arithmetic in f64 or a sort would be the
// model itself.
#include <algorithm>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/operation.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"
#include "optimize/partitions.hpp"
#include "optimize/trainium/passes.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

class Refuser {
 public:
  std::vector<std::string> faults_in(const Graph& graph) {
    for (Tensor tensor : graph.tensors()) {
      const bool is_real = tensor.kind() == TensorKind::Input
                               ? is_float(tensor.dtype())
                               : std::ranges::any_of(tensor.operands(), [&](Tensor operand) {
                                   return from_real_inputs_.contains(operand);
                                 });
      if (is_real) from_real_inputs_.insert(tensor);
      if (const char* reason = fault_of(tensor))
        add_unique(faults_, fmt::format("{}: {}", place_of(tensor), reason));
      if (const Operation* operation = operation_of(tensor)) {
        for (const Graph& body : operation->bodies) faults_in(body);
      }
    }
    return faults_;
  }

 private:
  static std::string place_of(Tensor tensor) {
    const Label& label = tensor.label();
    if (!label.origins.empty()) return tensor.context().origins()[label.origins.back()].text();
    return (tensor.kind() == TensorKind::Input ? "input " : "") + quote(label.name);
  }

  /// Coordinates and scales that come from sizes alone may be f64: the host prepares those.
  bool computes_in_f64(Tensor tensor) const {
    const auto is_data = [&](Expr read) { return from_real_inputs_.contains(tensor_of(read)); };
    return std::ranges::any_of(subexpressions({tensor.body()}), [&](Expr e) {
      return e.type() == DType::F64 && std::ranges::any_of(reads_in(e), is_data);
    });
  }

  const char* fault_of(Tensor tensor) const {
    constexpr const char* kNoF64 = "it computes in f64, and the hardware's widest float is f32";
    if (tensor.is_constant() || tensor.kind() == TensorKind::Input) return nullptr;
    if (tensor.kind() == TensorKind::Compute) {
      if (computes_in_f64(tensor)) return kNoF64;
      return is_product(tensor.body()) && is_integer(tensor.dtype())
                 ? "it sums products of integers, and the tensor engine takes only floats"
                 : nullptr;
    }
    const Operation& operation = *operation_of(tensor);
    if (operation.as<Sort>() && !is_partition(tensor))
      return "it sorts, and the hardware has no instruction for that";
    if (const auto* scatter = operation.as<Scatter>();
        scatter != nullptr && scatter->op && !is_histogram(operation)) {
      return "it scatters to indices that may repeat, and the hardware has no atomic update";
    }
    if (const auto* scan = operation.as<Scan>(); scan != nullptr && !scan->fold.simple_op())
      return "it is a scan by something other than a sum, a product, a minimum or a maximum";
    const bool is_f64 = tensor.dtype() == DType::F64 && from_real_inputs_.contains(tensor);
    return is_f64 && !operation.is_control() ? kNoF64 : nullptr;
  }

  std::unordered_set<Tensor> from_real_inputs_;
  std::vector<std::string> faults_;
};

}  // namespace

void refuse_for_trainium(const Graph& graph, const target::Trainium& machine) {
  const std::vector<std::string> faults = Refuser().faults_in(graph);
  if (faults.empty()) return;
  fail<UnsupportedError>("{} cannot run this model:\n  {}", machine.name,
                         join(faults, "\n  ", std::identity()));
}

}  // namespace plait::optimize

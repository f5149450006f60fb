#include "driver/compile/weight_keys.hpp"

#include <unordered_map>

#include "base/support.hpp"
#include "driver/store/archive.hpp"

namespace plait::driver {
namespace {

using ir::Expr;
using ir::Op;
using ir::Tensor;
using Keys = std::unordered_map<Tensor, Digest>;

bool is_stored(Tensor tensor) { return tensor.kind() == ir::TensorKind::Constant; }

/// Digests of the parts of one formula. They leave out what depends on the order in which a context
/// made its expressions: the names of axes, and the order of operands that commute.
class Formula {
 public:
  explicit Formula(const Keys& operands) : operands_(operands) {}

  Digest of(Tensor tensor) {
    const auto axes = mapped(tensor.axes(), [&](Expr axis) { return of(axis); });
    return Writer()(axes, of(tensor.body())).digest();
  }

 private:
  Digest of(Expr e) {
    if (const auto known = digests_.find(e); known != digests_.end()) return known->second;
    const ir::Type type = e.type();
    Writer writer;
    writer(e.op(), type.element, type.role);
    if (e.is_literal()) {
      writer(e.bits());
    } else if (e.op() == Op::Var) {
      const int number = axes_++;
      writer(number, of(ir::extent_of(e)));
    } else {
      auto args = mapped(e.args(), [&](Expr arg) { return of(arg); });
      if (info(e.op()).commutes) std::ranges::sort(args);
      writer(args, e.immediate(), e.name());
      if (e.op() == Op::Read) writer(operands_.at(ir::tensor_of(e)));
    }
    return digests_[e] = writer.digest();
  }

  const Keys& operands_;
  std::unordered_map<Expr, Digest> digests_;
  int axes_ = 0;
};

}  // namespace

std::vector<Digest> keys_of(const std::vector<Tensor>& constants) {
  const std::vector<Tensor> reached = ir::reachable_from(constants);
  const std::vector<Digest> contents =
      digests_of(mapped(filtered(reached, is_stored), std::mem_fn(&Tensor::data)), Pages::Release);
  auto content = contents.begin();
  Keys keys;
  for (const Tensor tensor : reached) {
    const auto shape = mapped(tensor.shape(), [](Expr size) { return size.bits(); });
    const Digest elements = is_stored(tensor) ? *content++ : Formula(keys).of(tensor);
    keys[tensor] = Writer()(tensor.kind(), tensor.dtype(), shape, elements).digest();
  }
  return mapped(constants, [&](Tensor tensor) { return keys.at(tensor); });
}

}  // namespace plait::driver

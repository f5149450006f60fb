#include "schedule/trainium/host.hpp"

#include <unordered_map>

#include "base/support.hpp"
#include "ir/trainium/tile.hpp"
#include "ir/traverse.hpp"
#include "schedule/writer.hpp"

namespace plait::schedule::tile {

using namespace ir;

namespace {

class HostWriter : public BlockWriter {
 public:
  HostWriter(Context& context, const PointerOf& pointer_of)
      : BlockWriter(context), pointer_of_(pointer_of) {}

  void write(Tensor tensor) {
    add(ir::tile::on_host(context()));
    add(ir::tile::result(pointer_of_(tensor), tensor.shape()));
    if (contains(tensor.shape(), Expr(0))) return;
    Exprs at;
    for (int axis = 0; axis < tensor.rank(); ++axis)
      at.push_back(
          let("i", ir::tile::every(context(), tensor.dim(axis), tensor.rank() - 1 - axis)));
    const Expr body = substitute(tensor.body(), tensor.axes(), at);
    const Expr value = body.op() == Op::Reduce ? fold(reduction_of(body)) : named({body})[0];
    add(Store{pointer_of_(tensor), flatten(at, tensor.shape()), value});
  }

 private:
  Expr fold(const Reduction& reduction) {
    const Exprs totals = mapped(reduction.identity, [&](Expr e) { return variable("total", e); });
    const Shape extents = mapped(reduction.axes, extent_of);
    loop(0, product(extents), [&](Expr step) {
      const Exprs values = mapped(reduction.values, [&](Expr value) {
        return substitute(value, reduction.axes, unflatten(step, extents));
      });
      add(Assign{totals, named(reduction.combine(totals, values))});
    });
    return totals[reduction.result];
  }

  /// The same values, with loads for reads, and a name for whatever is used twice.
  Exprs named(const Exprs& values) {
    const Exprs parts = subexpressions(values);
    std::unordered_map<Expr, int> uses;
    for (Expr e : parts) {
      for (Expr arg : e.args()) ++uses[arg];
    }
    Substitution done;
    const auto now = [&](Expr e) { return e.is_literal() ? e : done.at(e); };
    for (Expr e : parts) {
      const Exprs args = mapped(e.args(), now);
      const Expr made = e.op() != Op::Read
                            ? with_args(e, args)
                            : load(pointer_of_(tensor_of(e)),
                                   flatten({args.begin() + 2, args.end()}, tensor_of(e).shape()),
                                   args[0], args[1]);
      done[e] = uses[e] > 1 && !made.args().empty() && !e.type().is_index() ? let("v", made) : made;
    }
    return mapped(values, now);
  }

  const PointerOf& pointer_of_;
};

}  // namespace

Block compute_on_host(Tensor tensor, const PointerOf& pointer_of) {
  HostWriter writer(tensor.context(), pointer_of);
  writer.write(tensor);
  return writer.finish();
}

Block empty_on_host(Tensor tensor, const PointerOf& pointer_of) {
  return {ir::tile::on_host(tensor.context()),
          ir::tile::result(pointer_of(tensor), tensor.shape())};
}

Block stages_on_host(const fuse::Kernel& kernel, const PointerOf& pointer_of) {
  std::unordered_map<Tensor, Expr> temporaries;
  const PointerOf any = [&](Tensor tensor) {
    return temporaries.contains(tensor) ? temporaries.at(tensor) : pointer_of(tensor);
  };
  Block host;
  for (const fuse::Stage& stage : kernel.stages) {
    const Tensor tensor = stage.tensor;
    if (!stage.is_result) {
      temporaries[tensor] = tensor.context().local("stage", pointer_to(tensor.dtype()));
      host.emplace_back(Allocate{any(tensor), product(tensor.shape()), Allocate::Memory::Global});
    }
    host.emplace_back(Device{compute_on_host(tensor, any)});
  }
  return host;
}

}  // namespace plait::schedule::tile

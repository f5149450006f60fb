#include "schedule/gpu/indexed.hpp"

#include "base/error.hpp"
#include "schedule/gpu/scan.hpp"
#include "schedule/gpu/scatter.hpp"
#include "schedule/gpu/sort.hpp"

namespace plait::schedule::gpu {

using namespace ir;

Block schedule_indexed(const Operation& operation, const Exprs& operands, const Exprs& results,
                       const target::Gpu& gpu) {
  const Tensor result = operation.results[0];
  const Expr elements = product(result.shape());
  Writer out(result.context(), gpu);
  if (const auto* scatter = operation.as<Scatter>()) {
    const Expr previous = results.size() > 1 ? results[1] : Expr();
    write_scatter(out, *scatter, {results[0], elements, operands[1], operands[2], previous});
    return out.finish();
  }
  out.when(elements > 0, [&] {
    if (const auto* scan = operation.as<Scan>()) {
      write_scan(out, *scan, operands, results);
    } else {
      ensure(operation.as<Sort>() != nullptr, "control flow has no kernels of its own");
      write_sort(out, *operation.as<Sort>(), operands[0], results[0]);
    }
  });
  return out.finish();
}

}  // namespace plait::schedule::gpu

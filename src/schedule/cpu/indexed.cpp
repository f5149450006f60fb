#include "schedule/cpu/indexed.hpp"

#include "base/error.hpp"
#include "schedule/cpu/partition.hpp"
#include "schedule/cpu/scan.hpp"
#include "schedule/cpu/scatter.hpp"
#include "schedule/cpu/short_lines.hpp"
#include "schedule/cpu/sort.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

void write_any_sort(Writer& writer, const Sort& sort, Expr keys, Expr result) {
  if (keys.dtype() == DType::Bool) {
    write_partition(writer, sort, keys, result);
    return;
  }
  writer.when(
      has_short_lines(sort, keys.dtype(), writer.cpu()),
      [&] { write_short_lines(writer, sort, keys, result); },
      [&] { write_sort(writer, sort, keys, result); });
}

}  // namespace

Block schedule_indexed(const Operation& operation, const Exprs& operands, const Exprs& results,
                       const target::Cpu& cpu) {
  const Tensor result = operation.results[0];
  const Expr elements = product(result.shape());
  std::vector<Elements> sources;
  for (size_t n = 0; n < operands.size(); ++n)
    sources.push_back({operands[n], operation.operands[n]});
  Writer writer(result.context(), cpu);
  if (const auto* scatter = operation.as<Scatter>()) {
    const Expr previous = results.size() > 1 ? results[1] : Expr();
    write_scatter(writer, *scatter, {results[0], elements, sources[1], sources[2], previous});
    return writer.finish();
  }
  writer.when(elements > 0, [&] {
    if (const auto* scan = operation.as<Scan>()) {
      write_scan(writer, *scan, sources, results);
    } else {
      ensure(operation.as<Sort>() != nullptr, "control flow has no kernels of its own");
      write_any_sort(writer, *operation.as<Sort>(), operands[0], results[0]);
    }
  });
  return writer.finish();
}

}  // namespace plait::schedule

#include "lower/overlaps.hpp"

#include "base/support.hpp"

namespace plait::lower {

using namespace ir;

Overlaps overlaps_of(const Region& region, const Schedule& schedule) {
  const auto& [graph, steps] = region;
  std::unordered_map<Tensor, int> last_reads;
  std::unordered_map<Expr, int> first_writes;
  for (int time = 0; time < std::ssize(steps); ++time) {
    const Step& step = steps[time];
    // A loop that makes no trip has its first state, uncopied, as its result.
    const Loop* loop = step.control != nullptr ? step.control->as<Loop>() : nullptr;
    for (int n = 0; loop != nullptr && n < loop->carried; ++n)
      last_reads[step.control->operands[n]] = static_cast<int>(steps.size());
    for (Tensor tensor : step.reads) last_reads[tensor] = std::max(last_reads[tensor], time);
    for (Tensor result : step.results) first_writes.try_emplace(schedule.pointers.at(result), time);
  }

  Overlaps overlaps{mapped(graph.inputs, [&](Tensor input) {
    return last_reads.contains(input) ? last_reads.at(input) : -1;
  })};
  for (const Output& output : graph.outputs) {
    Overlaps::Output& written = overlaps.outputs.emplace_back();
    written.first_write = first_writes.at(schedule.pointers.at(output.tensor));
    const Step& first = steps[written.first_write];
    for (Tensor tensor : first.reads_in_step) {
      const int input = position_of(graph.inputs, tensor);
      if (input < 0 || overlaps.last_reads[input] != written.first_write) continue;
      written.takes_over.push_back(input);
      if (tensor == first.copied) written.base = input;
    }
  }
  return overlaps;
}

}  // namespace plait::lower

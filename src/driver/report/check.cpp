// The program is the one that `compile` makes. Each result is copied out as its kernel finishes,
// and compared with what the unoptimized graph gives for the same elements. What a kernel keeps
// to itself cannot be copied out, so after a mismatch a second program computes it as outputs.
#include <cmath>
#include <unordered_map>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/executable.hpp"
#include "interpret/interpret.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ir/widen.hpp"
#include "plait/device.hpp"

namespace plait::driver {
namespace {

/// Each element is compared with the one at the same position.
double relative_error(const Array& found, const Array& expected) {
  if (found.count() != expected.count()) return HUGE_VAL;
  long double error = 0;
  long double norm = 0;
  for (int64_t i = 0; i < found.count(); ++i) {
    const long double a = found.real_at(i);
    const long double b = expected.real_at(i);
    if (std::isfinite(a) && std::isfinite(b)) {
      error += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return HUGE_VAL;
    }
  }
  return static_cast<double>(std::sqrt(norm > 0 ? error / norm : error));
}

bool same_integers(const Array& found, const Array& expected) {
  for (int64_t i = 0; i < found.count(); ++i) {
    if (found.integer_at(i) != expected.integer_at(i)) return false;
  }
  return true;
}

/// For each output of a widened graph, the relative step of the coarsest 16-bit float that it is
/// rounded to on its way. The least difference before a rounding can be a whole step after it.
std::vector<double> rounding_steps(const ir::Graph& graph) {
  std::unordered_map<ir::Tensor, double> steps;
  for (const ir::Tensor tensor : graph.tensors()) {
    double step = 0;
    for (const ir::Tensor operand : tensor.operands()) step = std::max(step, steps.at(operand));
    if (const ir::Operation* operation = operation_of(tensor)) {
      for (const ir::Graph& body : operation->bodies) {
        for (const double inner : rounding_steps(body)) step = std::max(step, inner);
      }
    } else if (tensor.kind() == ir::TensorKind::Compute) {
      for (const ir::Expr cast : find_all(tensor.body(), ir::Op::Cast)) {
        if (cast.dtype() != DType::F16 && cast.dtype() != DType::BF16) continue;
        step = std::max(step, std::ldexp(1, -format_of(cast.dtype()).mantissa_bits));
      }
    }
    steps[tensor] = step;
  }
  return mapped(graph.outputs, [&](const ir::Output& output) { return steps.at(output.tensor); });
}

/// A result that can be stated in terms of the model.
struct Boundary {
  std::string name;
  int kernel;
  ir::Tensor result;
  ir::Tensor reference;
  int output = -1;
  Array found;
  bool was_seen = false;
};

std::string name_for_user(ir::Tensor tensor) {
  const ir::Label& label = tensor.label();
  if (!label.name.empty()) return label.name;
  if (label.origins.empty()) return ir::name_of(tensor);
  return "inside " + tensor.context().origins()[label.origins.back()].name;
}

/// The outputs; and the other results of kernels outside branches and loops, if the inputs tell
/// their sizes.
std::vector<Boundary> boundaries_of(const ir::Graph& original, const ir::Schedule& schedule,
                                    const GivenSizes& sizes) {
  std::vector<const ir::Step*> kernels;
  collect_kernels(schedule.main, kernels);
  const std::vector<ir::Output>& outputs = schedule.main.graph.outputs;
  const auto is_known = [&](ir::Expr symbol) { return sizes.contains(symbol); };
  std::vector<Boundary> boundaries;
  for (const ir::Step& step : schedule.main.steps) {
    if (step.control != nullptr) continue;
    const int kernel = position_of(kernels, &step);
    for (ir::Tensor result : step.results) {
      const ir::Expr meaning = result.label().meaning;
      if (const auto output = std::ranges::find(outputs, result, &ir::Output::tensor);
          output != outputs.end()) {
        const auto position = static_cast<int>(output - outputs.begin());
        boundaries.push_back(
            {output->name, kernel, result, original.outputs[position].tensor, position});
      } else if (meaning.defined() &&
                 std::ranges::all_of(ir::free_vars(product(result.shape())), is_known)) {
        const auto formula = [&](const ir::Exprs& indices) {
          return substitute(meaning, result.axes(), indices);
        };
        boundaries.push_back({name_for_user(result), kernel, result,
                              ir::define(result.context(), result.shape(), formula)});
      }
    }
  }
  return boundaries;
}

void capture(std::vector<Boundary>& boundaries, const Forms& forms, const Executable& program,
             const std::vector<Array>& inputs, const GivenSizes& sizes) {
  const std::vector<ir::Launch> launches = launches_of(forms.lowered.module);
  const auto after_launch = [&](int launch, const int64_t* args) {
    for (Boundary& boundary : boundaries) {
      if (boundary.output >= 0 || boundary.kernel != program.manifest().kernel_of_launch[launch])
        continue;
      const ir::Tensor result = boundary.result;
      const int arg = position_of(launches[launch].args, forms.schedule.pointers.at(result));
      if (arg < 0) continue;
      boundary.found =
          Array(result.dtype(), {ir::value_of(product(result.shape()),
                                              [&](ir::Expr symbol) { return sizes.at(symbol); })});
      program.read(boundary.found, args[arg]);
      boundary.was_seen = true;
    }
  };
  const std::vector<Array> outputs = program.run(inputs, {.after_launch = after_launch});
  std::erase_if(boundaries,
                [](const Boundary& boundary) { return boundary.output < 0 && !boundary.was_seen; });
  for (Boundary& boundary : boundaries) {
    if (boundary.output >= 0) boundary.found = outputs[boundary.output];
  }
}

/// The graph's named tensors that were fused into `kernel`, and that come before its `result`.
ir::Tensors fused_before(ir::Tensor result, const fuse::Kernel& kernel, const ir::Graph& graph) {
  const std::vector<int>& origins = result.label().origins;
  return filtered(graph.tensors(), [&](ir::Tensor tensor) {
    const ir::Label& label = tensor.label();
    if (label.name.empty() || label.origins.empty() || origins.empty()) return false;
    const int origin = label.origins.back();
    return origin < origins.back() &&
           std::ranges::any_of(
               kernel.stages,
               [&](const auto& stage) { return contains(stage.tensor.label().origins, origin); });
  });
}

struct Findings {
  std::vector<Comparison> comparisons;
  std::vector<int> outputs;  ///< The output that each is of, or -1.
  ir::Tensors suspects;      ///< Inside the kernel of the first that differs.
};

Findings compare(const ir::Graph& graph, const NamedArrays& inputs, const target::Target& target,
                 double tolerance, const Reporter& report) {
  Compilation compilation = compile_graph(graph, target, report);
  const Executable program(std::move(compilation.artifact), target.cpu.threads, report);
  const std::vector<Array> arrays = mapped(inputs_for(graph, inputs), to_host);
  const GivenSizes sizes = sizes_in(graph, arrays);
  std::vector<Boundary> boundaries = boundaries_of(graph, compilation.forms.schedule, sizes);
  capture(boundaries, compilation.forms, program, arrays, sizes);

  if (report) report({"evaluating the reference"});
  ir::Graph reference = graph;
  reference.outputs = mapped(boundaries, [](const Boundary& b) {
    return ir::Output{b.name, b.reference, b.reference.shape()};
  });
  const std::vector<Array> expected = interpret::evaluate(reference, arrays);

  const std::vector<double> steps = rounding_steps(ir::widen(reference));
  std::vector<const fuse::Kernel*> kernels;
  collect_kernels(compilation.forms.plan, kernels);
  Findings findings{.outputs = mapped(boundaries, std::mem_fn(&Boundary::output))};
  std::vector<Comparison>& comparisons = findings.comparisons;
  for (size_t i = 0; i < boundaries.size(); ++i) {
    const Array& found = boundaries[i].found;
    const double error = relative_error(found, expected[i]);
    const bool matches = is_float(found.dtype()) ? error <= std::max(tolerance, steps[i])
                                                 : error == 0 && same_integers(found, expected[i]);
    if (!matches && std::ranges::all_of(comparisons, &Comparison::matches))
      findings.suspects = fused_before(boundaries[i].result, *kernels[boundaries[i].kernel], graph);
    comparisons.push_back({boundaries[i].name,
                           program.manifest().kernels[boundaries[i].kernel].name, error, matches});
  }
  return findings;
}

}  // namespace

std::vector<Comparison> check_graph(const ir::Graph& graph, const NamedArrays& inputs,
                                    const target::Target& target, double tolerance,
                                    const Reporter& report) {
  auto [comparisons, outputs, suspects] = compare(graph, inputs, target, tolerance, report);
  const auto first = std::ranges::find(comparisons, false, &Comparison::matches);
  ir::Graph opened = graph;
  opened.outputs.clear();
  for (ir::Tensor suspect : suspects) {
    const std::string& name = suspect.label().name;
    if (std::ranges::find(comparisons.begin(), first, name, &Comparison::tensor) == first)
      opened.outputs.push_back({name, suspect, suspect.shape()});
  }
  if (opened.outputs.empty()) return comparisons;

  const Findings inside = compare(opened, inputs, target, tolerance, report);
  std::vector<Comparison> fused;
  for (int output = 0; output < std::ssize(opened.outputs); ++output) {
    const int position = position_of(inside.outputs, output);
    if (position < 0) continue;
    fused.push_back(inside.comparisons[position]);
    fused.back().kernel = first->kernel;
  }
  comparisons.insert(first, fused.begin(), fused.end());
  return comparisons;
}

}  // namespace plait::driver

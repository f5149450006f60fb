// Each command is a few calls of the public interface, and their results in words.
#include <algorithm>

#include "cli/benchmark.hpp"
#include "cli/inputs.hpp"
#include "cli/npy.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

struct Prepared {
  Program program;
  NamedArrays inputs;
  double compile_time;
};

/// The inputs come first, so that a mistake in them is reported without waiting for a compile.
Prepared prepare(const Request& request) {
  Model model = Model::load(request.model);
  NamedArrays inputs = gather_inputs(inputs_of(model), request);
  Stopwatch stopwatch;
  Program program = compile(model, ProgressLine().watching(request.options));
  return {std::move(program), std::move(inputs), stopwatch.seconds()};
}

}  // namespace

void run_command(const Request& request) {
  auto [program, inputs, compile_time] = prepare(request);
  Stopwatch stopwatch;
  std::vector<Array> outputs = program.run(inputs);
  const double run_time = stopwatch.seconds();

  Table rows;
  NamedArrays by_name;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = program.outputs()[i].name;
    rows.push_back({name_text(name), type_text(outputs[i]), values_text(outputs[i])});
    by_name.emplace(name, outputs[i]);
  }
  if (!request.output_file.empty()) write_npz(request.output_file, by_name);
  print_table(rows);
  fmt::print("{}, compiled in {}, ran in {} on {}\n",
             count_text(program.kernels().size(), "kernel"), seconds_text(compile_time),
             seconds_text(run_time), count_text(program.threads(), "thread"));
}

void bench_command(const Request& request) {
  auto [program, inputs, compile_time] = prepare(request);
  Benchmark benchmark{program, inputs, compile_time, time_runs(program, inputs, request.runs)};
  if (request.profile) benchmark.kernel_times = time_kernels(program, inputs, request.runs);
  if (request.json) {
    print_benchmark_json(benchmark, request);
  } else {
    print_benchmark(benchmark);
  }
}

void check_command(const Request& request) {
  Model model = Model::load(request.model);
  NamedArrays inputs = gather_inputs(inputs_of(model), request);
  std::vector<Comparison> results = check(model, inputs, ProgressLine().watching(request.options));

  auto first = std::ranges::find(results, false, &Comparison::matches);
  if (first != results.end()) {
    throw Error(fmt::format(
        "{} is the first tensor to differ from the reference evaluator: kernel {} wrote it with a "
        "relative error of {:.3g} ({} of {} differ)",
        quote(first->tensor), name_text(first->kernel), first->error,
        std::ranges::count(results, false, &Comparison::matches), results.size()));
  }
  fmt::print("compared {} with the reference evaluator: all match\n",
             count_text(results.size(), "tensor"));
  if (results.empty()) return;
  const Comparison& worst = *std::ranges::max_element(results, {}, &Comparison::error);
  fmt::print("largest relative error: {:.3g}, in {}\n", worst.error, name_text(worst.tensor));
}

void explain_command(const Request& request) {
  Model model = Model::load(request.model);
  if (!request.dims.empty()) check_size_names(inputs_of(model), request.dims);
  Options options = request.options;
  options.dims = request.dims;
  std::string text = explain(model, request.stage, ProgressLine().watching(options));
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

void targets_command() {
  Table rows = {{"target", "compiles", "runs", "description"}};
  for (const TargetInfo& target : targets()) {
    std::string reason = target.reason.empty() ? "" : fmt::format(" ({})", target.reason);
    rows.push_back({target.name, target.compiles ? "yes" : "no", target.runs ? "yes" : "no",
                    target.description + reason});
  }
  print_table(rows);
}

}  // namespace plait::cli

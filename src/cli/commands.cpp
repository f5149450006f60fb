// Each command is a few calls of the public interface, and their results in words.
#include <unistd.h>

#include <algorithm>

#include "cli/benchmark.hpp"
#include "cli/inputs.hpp"
#include "cli/labels.hpp"
#include "cli/npy.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "cli/values.hpp"
#include "plait/option_list.hpp"
#include "plait/passes.hpp"

namespace plait::cli {
namespace {

struct FirstRun {
  Program program;
  NamedValues inputs;
  std::vector<Value> outputs;
  double compile_time = 0;
  double run_time = 0;  ///< Includes the compile of a variant, if the inputs needed one.
  bool made_variant = false;
};

/// Whether the options call for other code than a library has.
bool need_a_compile(const Options& given, const Program& library) {
  Options met{.threads = given.threads};
  if (given.target == library.target()) met.target = given.target;
  bool is_needed = false;
  for_each_option([&](const auto& field) {
    is_needed |= field.affects != Affects::Process && given.*field.member != met.*field.member;
  });
  return is_needed;
}

FirstRun load_and_run(const Request& request) {
  if (!request.output_file.empty())
    require_writable(request.output_file, request.inputs_with(files_of_library(request.model)));
  const Stopwatch loading;
  const Program program = load(request.model, request.options.threads);
  const double load_time = loading.seconds();
  if (need_a_compile(request.options, program)) {
    throw InputError(fmt::format(
        "{} is already compiled, for {}; of the options for compiling, only --threads applies",
        quote(request.model), program.target()));
  }
  FirstRun first{program, gather_values(program, request), {}, load_time};
  const Stopwatch running;
  first.outputs = program.run(first.inputs);
  first.run_time = running.seconds();
  return first;
}

/// The inputs come first, so that a mistake in them is reported without waiting for a compile.
FirstRun compile_and_run(const Request& request) {
  if (request.names_library()) return load_and_run(request);
  Model model = request.read_model();
  if (!request.output_file.empty())
    require_writable(request.output_file, request.inputs_with(files_of(model)));
  NamedValues inputs = gather_values(model, request);
  ProgressLine line;
  const Options options = line.watching(request.options);
  const Stopwatch compiling;
  FirstRun first{compile(model, options), std::move(inputs), {}, compiling.seconds()};
  const int compilations = first.program.compilations();
  const Stopwatch running;
  first.outputs = first.program.run(first.inputs, options.progress);
  first.run_time = running.seconds();
  first.made_variant = first.program.compilations() > compilations;
  return first;
}

}  // namespace

void inputs_command(const Request& request) {
  const Model model = request.read_model();
  require_writable(request.output_file, request.inputs_with(files_of(model)));
  write_npz(request.output_file, flattened(gather_values(model, request)));
}

void run_command(const Request& request) {
  auto [program, inputs, outputs, compile_time, run_time, made_variant] = compile_and_run(request);
  Table rows;
  NamedValues by_name;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = program.outputs()[i].name;
    by_name.emplace(name, outputs[i]);
    if (const auto labels = labels_of(program).find(name); labels != labels_of(program).end()) {
      const auto [type, values] = labelled_text(outputs[i].arrays[0], labels->second);
      rows.push_back({name_text(name), type, values});
      continue;
    }
    for (const auto& [label, array] : parts_of(name, outputs[i]))
      rows.push_back({name_text(label), type_text(array), values_text(array)});
    if (!outputs[i].arrays.empty()) continue;
    const bool is_absent = outputs[i].form == Value::Form::Absent;
    rows.push_back({name_text(name), is_absent ? "absent" : "an empty sequence", ""});
  }
  if (!request.output_file.empty()) {
    NamedArrays arrays = flattened(by_name);
    NamedTexts texts;
    apply_labels(labels_of(program), arrays, texts);
    write_npz(request.output_file, arrays, texts);
  }
  print_table(rows);
  const std::string_view made = how_made(program);
  const std::string times =
      made_variant ? fmt::format("{} and ran in {}", made, seconds_text(compile_time + run_time))
                   : fmt::format("{} in {}, ran in {}", made, seconds_text(compile_time),
                                 seconds_text(run_time));
  const std::string& target = program.target();
  fmt::print("{}, {} on {}\n", count_text(program.kernels().size(), "kernel"), times,
             target.starts_with("cpu") ? count_text(program.threads(), "thread") : target);
}

void bench_command(const Request& request) {
  auto [program, inputs, outputs, compile_time, run_time, made_variant] = compile_and_run(request);
  if (made_variant) compile_time += run_time;
  Benchmark benchmark{program, inputs, compile_time, time_runs(program, inputs, request.runs)};
  if (request.profile) add_profile(benchmark, request);
  if (request.json) {
    print_benchmark_json(benchmark, request);
  } else {
    print_benchmark(benchmark);
  }
}

void check_command(const Request& request) {
  Model model = request.read_model();
  NamedValues inputs = gather_values(model, request);
  std::vector<Comparison> results = check(model, inputs, ProgressLine().watching(request.options));

  auto first = std::ranges::find(results, false, &Comparison::matches);
  if (first != results.end()) {
    throw Error(fmt::format(
        "{} is the first tensor to differ from the reference evaluator: kernel {} computes it "
        "with a relative error of {:.3g} ({} of {} differ)",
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
  Model model = request.read_model();
  const Options options = pinned_options(model, request);
  const auto inputs =
      request.gives_inputs() ? std::optional(gather_values(model, request)) : std::nullopt;
  const std::string text = [&] {
    ProgressLine line;
    const Options watched = line.watching(options);
    if (request.last_pass) return explain_after(model, *request.last_pass, watched, inputs);
    return inputs ? explain(model, *inputs, request.stage, watched)
                  : explain(model, request.stage, watched);
  }();
  // A graph's constants come last, and may be megabytes of base 64.
  const bool is_abridged = request.stage == Stage::Graph && isatty(STDOUT_FILENO) != 0;
  const std::string_view shown(
      text.data(), std::min(text.size(), is_abridged ? text.find("\ndata ") : text.size()));
  fmt::print("{}{}", shown, shown.ends_with('\n') ? "" : "\n");
  if (shown.size() < text.size())
    note("the constants' data is left out on a terminal; write to a file to keep it");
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

// The `plait` command: reads the command line into a Request, and turns failures into an exit
// status.
#include <unistd.h>

#include <cstdio>
#include <new>

#include "cli/flags.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

const std::vector<std::pair<std::string, Stage>> kStages = {
    {"graph", Stage::Graph},         {"optimized", Stage::Optimized}, {"fused", Stage::Fused},
    {"scheduled", Stage::Scheduled}, {"lowered", Stage::Lowered},     {"source", Stage::Source},
    {"assembly", Stage::Assembly},
};

std::string stage_names() {
  std::vector<std::string> names;
  names.reserve(kStages.size());
  for (const auto& [name, stage] : kStages) names.push_back(name);
  return join(names);
}

Stage parse_stage(const std::string& text) {
  for (const auto& [name, stage] : kStages) {
    if (name == text) return stage;
  }
  reject("one of " + stage_names(), text);
}

CLI::App* add_model_command(CLI::App& app, const std::string& name, const std::string& help,
                            const std::string& dim_help, Request& request) {
  CLI::App* command = app.add_subcommand(name, help);
  command
      ->add_option("MODEL", request.model,
                   "An .onnx, .plait or .json file; to run or bench, also a compiled .so")
      ->type_name("")
      ->required();
  add_compile_options(command, request.options);
  add_entries(command, "--dim", "NAME=SIZE", dim_help, request.dims, parse_size);
  command->add_flag("--trusted", request.is_trusted,
                    "Believe what a .plait or .json file marks as unchecked");
  return command;
}

/// Rather than NAME=FILE.npy. A path may hold a "=" too.
bool names_archive(const std::string& text) {
  if (!text.ends_with(".npz")) return false;
  return text.find('=') == std::string::npos || access(text.c_str(), F_OK) == 0;
}

void add_inputs(CLI::App* command, const std::string& help, Request& request) {
  add_option(command, "--input", "NAME=FILE.npy|FILE.npz", help, [&](const std::string& text) {
    if (names_archive(text)) return request.input_archives.push_back(text);
    take_entry(text, "NAME=FILE.npy or FILE.npz", request.input_files, std::identity());
  })->take_all();
}

/// Only for the help, and to say where it is: the Python package's command keeps these to itself.
void add_python_command(CLI::App& app, const std::string& name, const std::string& help) {
  app.add_subcommand(name, help)
      ->prefix_command()
      ->callback([name] {
        throw Error(fmt::format(
            "{0} belongs to the command that pip installs; or run `python -m plait {0}`", name));
      })
      ->set_help_flag();
}

CLI::App* add_running_command(CLI::App& app, const std::string& name, const std::string& help,
                              Request& request) {
  CLI::App* command = add_model_command(app, name, help, "A named size to run at", request);
  add_inputs(command, "An input, or an archive of them (default: made up)", request);
  return command;
}

void add_commands(CLI::App& app, Request& request) {
  CLI::App* inspect = app.add_subcommand(
      "inspect", "List a model's inputs, outputs, operators and weights, without compiling it");
  inspect->add_option("MODEL", request.model, "An .onnx, .plait or .json file")
      ->type_name("")
      ->required();
  inspect->callback([&] { inspect_command(request); });

  CLI::App* run = add_running_command(app, "run", "Compile a model and run it once", request);
  run->add_option("-o,--output", request.output_file, "Save the outputs")->type_name("OUT.npz");
  run->callback([&] { run_command(request); });

  CLI::App* bench = add_running_command(app, "bench", "Measure a model's latency", request);
  add_option(bench, "--runs", "N", "Runs to time (default: at least 10, for at least a second)",
             [&](const std::string& text) { request.runs = parse_integer(text, 1); });
  bench->add_flag("--profile", request.profile, "Time each kernel too");
  bench->add_flag("--json", request.json, "Print JSON");
  bench->callback([&] { bench_command(request); });

  add_python_command(app, "compare", "Compare a model's outputs and speed with ONNX Runtime's");
  add_python_command(app, "generate", "Answer a prompt, or chat, with a language model");

  add_running_command(app, "check", "Compare each kernel with the reference evaluator", request)
      ->callback([&] { check_command(request); });

  CLI::App* inputs =
      add_running_command(app, "inputs", "Save the inputs that a run would have", request);
  inputs->add_option("-o,--output", request.output_file, "The archive")
      ->type_name("FILE.npz")
      ->required();
  inputs->add_flag_callback(
      "--typical", [&] { request.sizing = Sizing::Typical; },
      "Start from typical sizes, as compare does, and not from 1");
  inputs->callback([&] { inputs_command(request); });

  CLI::App* explain = add_model_command(
      app, "explain", "Print a model after one stage of compiling", "A named size to pin", request);
  CLI::Option* stage =
      add_option(explain, "--stage", "STAGE", "One of " + stage_names() + " (default: fused)",
                 [&](const std::string& text) { request.stage = parse_stage(text); });
  add_inputs(explain, "An input, to print the variant that serves it", request);
  add_option(explain, "--html", "FILE",
             "Write a page on the kernels, their fusion, code and memory",
             [&](const std::string& path) { request.html_file = path; })
      ->excludes(stage);
  explain->add_flag("--json", request.json, "Print that page's data; or with --stage, that stage");
  explain->add_flag("--profile", request.profile, "For the page or its data, time each kernel")
      ->excludes(stage);
  add_option(explain, "--after", "PASS", "Print the graph after one pass of the stage optimized",
             [&](const std::string& name) { request.last_pass = name; })
      ->excludes(stage, "--html", "--json", "--profile");
  explain->callback([&request, stage] {
    if (request.json && stage->count() > 0) return stage_json_command(request);
    if (request.html_file || request.json) return report_command(request);
    if (request.profile) throw CLI::ValidationError("--profile needs --html or --json");
    explain_command(request);
  });

  CLI::App* compile = add_model_command(
      app, "compile", "Write a model as a library with a C header", "A named size to pin", request);
  compile->add_option("-o,--output", request.output_file, "The library (default: the model's name)")
      ->type_name("FILE.so");
  compile
      ->add_option("--name", request.saving.name,
                   "For the header's plait_get_NAME (default: the library's)")
      ->type_name("NAME");
  compile->add_flag("--side-file", request.saving.side_file,
                    "Put the weights beside the library, however small they are");
  compile
      ->add_option("--emit", request.emit_folder,
                   "Write the generated code; and a library only with -o")
      ->type_name("DIR");
  add_inputs(compile, "An input, to write the variant that serves it", request);
  compile->callback([&] { compile_command(request); });

  app.add_subcommand("targets", "List what can be compiled for and run here")
      ->callback(targets_command);
}

int serve(int argc, char** argv) {
  Request request;
  CLI::App app("Compiles ONNX models and index formulas to fused kernels, and runs them.", "plait");
  app.set_version_flag("--version", fmt::format("plait {}", version()));
  app.require_subcommand(0, 1);
  add_commands(app, request);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }
  if (app.get_subcommands().empty()) {
    fmt::print(stderr, "{}", app.help());
    return kBadUsage;
  }
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
  return 0;
}

int report(const char* message) {
  std::fflush(stdout);
  std::fprintf(stderr, "plait: error: %s\n", message);
  return kFailure;
}

}  // namespace
}  // namespace plait::cli

int main(int argc, char** argv) {
  try {
    return plait::cli::serve(argc, argv);
  } catch (const std::bad_alloc&) {
    return plait::cli::report("out of memory");
  } catch (const std::exception& error) {
    return plait::cli::report(error.what());
  }
}

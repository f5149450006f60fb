// `plait compile`: a model as a library, or its generated code as files.
#include <csignal>
#include <filesystem>

#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "plait/interrupt.hpp"

namespace plait::cli {
namespace {

namespace fs = std::filesystem;

/// Puts off the signals that end the command, so that what is half done is removed first.
class Interruptions {
 public:
  Interruptions() {
    for (const int number : kSignals) {
      if (std::signal(number, [](int caught) { caught_ = caught; }) == SIG_IGN)
        std::signal(number, SIG_IGN);
    }
  }
  Interruptions(const Interruptions&) = delete;
  Interruptions& operator=(const Interruptions&) = delete;
  ~Interruptions() {
    if (caught_ == 0) return;
    std::signal(caught_, SIG_DFL);
    std::raise(caught_);
  }

  static void poll() {
    if (caught_ != 0) throw Error("interrupted");
  }

 private:
  static constexpr int kSignals[] = {SIGINT, SIGTERM, SIGHUP};
  static inline volatile std::sig_atomic_t caught_ = 0;
};

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error(
        fmt::format("cannot make the folder {}: {}", quote(folder.native()), error.message()));
  }
}

void write_sources(const std::vector<SourceFile>& files, const fs::path& folder) {
  for (const auto& [name, text] : files) {
    write_file(folder / name, {text});
    fmt::print("{}\n", (folder / name).string());
  }
}

std::vector<std::string> write_library(const Model& model, const Options& given,
                                       const std::string& path, SaveOptions saving) {
  std::optional<Interruptions> interruptions;  // It outlasts the line, which is thus erased.
  ProgressLine line;
  const Options options = line.watching(given);
  const Program program = compile(model, options);
  interruptions.emplace();
  const Interruptible interruptible(Interruptions::poll);
  saving.progress = [&](const Progress& progress) {
    Interruptions::poll();
    if (options.progress) options.progress(progress);
  };
  return save(program, path, saving);
}

/// Empty if only the generated code is wanted.
std::string library_path(const Request& request) {
  if (!request.output_file.empty() || !request.emit_folder.empty()) return request.output_file;
  return fs::path(request.model).filename().replace_extension(".so");
}

}  // namespace

void compile_command(const Request& request) {
  const Model model = request.read_model();
  const Options options = pinned_options(model, request);
  const Paths inputs = request.inputs_with(files_of(model));
  const std::string path = library_path(request);
  if (!request.emit_folder.empty()) {
    make_folder(request.emit_folder);
    require_emittable(request.emit_folder, options, inputs);
  }
  if (!path.empty()) require_savable(path, inputs);

  SaveOptions saving = request.saving;
  if (request.gives_inputs()) saving.calls.push_back(gather_values(model, request));

  if (!request.emit_folder.empty()) {
    const std::vector<SourceFile> files =
        saving.calls.empty() ? emit(model, ProgressLine().watching(options))
                             : emit(model, saving.calls[0], ProgressLine().watching(options));
    write_sources(files, request.emit_folder);
  }
  if (path.empty()) return;
  for (const std::string& written : write_library(model, options, path, std::move(saving)))
    fmt::print("{}\n", written);
}

}  // namespace plait::cli

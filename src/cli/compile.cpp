// `plait compile`: a model as a library, or its generated code as files.
#include <csignal>
#include <filesystem>

#include "cli/file.hpp"
#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "cli/values.hpp"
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

void write_sources(const std::vector<SourceFile>& files, const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error(
        fmt::format("cannot make the folder {}: {}", quote(folder.native()), error.message()));
  }
  for (const auto& [name, text] : files) {
    AtomicFile file(folder / name);
    file.write(text);
    file.commit();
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

}  // namespace

void compile_command(const Request& request) {
  const Model model = request.read_model();
  const Options options = pinned_options(model, request);
  SaveOptions saving = request.saving;
  if (!request.input_files.empty()) saving.calls.push_back(gather_values(model, request));

  if (!request.emit_folder.empty()) {
    const std::vector<SourceFile> files =
        saving.calls.empty() ? emit(model, ProgressLine().watching(options))
                             : emit(model, saving.calls[0], ProgressLine().watching(options));
    write_sources(files, request.emit_folder);
    if (request.output_file.empty()) return;
  }
  const std::string path =
      request.output_file.empty()
          ? fs::path(request.model).filename().replace_extension(".so").native()
          : request.output_file;
  for (const std::string& written : write_library(model, options, path, std::move(saving)))
    fmt::print("{}\n", written);
}

}  // namespace plait::cli

// What the command line asks for, and the commands that serve it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "plait/deploy.hpp"
#include "plait/output.hpp"
#include "plait/sample.hpp"
#include "plait/trust.hpp"

namespace plait::cli {

using Sizes = std::map<std::string, int64_t>;

struct Request {
  std::string model;
  Options options;  ///< Without sizes: only `explain` and `compile` pin them.
  Sizes dims;
  std::map<std::string, std::string> input_files;  ///< By the input's name.
  Paths input_archives;
  Sizing sizing = Sizing::Least;
  std::string output_file;
  std::string emit_folder;
  SaveOptions saving;
  std::optional<std::string> html_file;
  Stage stage = Stage::Fused;
  std::optional<std::string> last_pass;
  int runs = 0;  ///< 0: as many as fit in the time for measuring.
  bool profile = false;
  bool json = false;
  bool is_trusted = false;

  Model read_model() const { return is_trusted ? trusted(Model::load(model)) : Model::load(model); }
  bool names_library() const { return model.ends_with(".so"); }
  bool gives_inputs() const { return !input_files.empty() || !input_archives.empty(); }
  /// All that the command reads, given the files of its model or library.
  Paths inputs_with(Paths files) const {
    for (const auto& [name, path] : input_files) files.push_back(path);
    files.insert(files.end(), input_archives.begin(), input_archives.end());
    return files;
  }
};

// Each prints its result, and throws on any failure.
void inspect_command(const Request& request);
void inputs_command(const Request& request);
void run_command(const Request& request);
void bench_command(const Request& request);
void check_command(const Request& request);
void explain_command(const Request& request);
void report_command(const Request& request);
void stage_json_command(const Request& request);
void compile_command(const Request& request);
void targets_command();

}  // namespace plait::cli

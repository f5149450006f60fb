// `plait explain --html` and `--json`.
#include "plait/report.hpp"

#include "cli/file.hpp"
#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "cli/values.hpp"
#include "plait/serialize.hpp"

namespace plait::cli {

void stage_json_command(const Request& request) {
  if (!request.input_files.empty())
    throw InputError("a stage's JSON is of the model for any inputs, so it takes no --input");
  const Model model = request.read_model();
  const std::string json =
      to_json(model, request.stage, ProgressLine().watching(pinned_options(model, request)));
  fmt::print("{}{}", json, json.ends_with('\n') ? "" : "\n");
}

void report_command(const Request& request) {
  const Model model = request.read_model();
  const Options options = pinned_options(model, request);
  // Opened first, so that a bad path is reported without waiting for a compile.
  std::optional<AtomicFile> page;
  if (request.html_file) page.emplace(*request.html_file);
  const Report result = request.input_files.empty() && !request.profile
                            ? report(model, ProgressLine().watching(options))
                            : report(model, gather_values(model, request),
                                     ProgressLine().watching(options), request.profile);
  if (page) {
    page->write(result.html);
    page->commit();
  }
  if (request.json) fmt::print("{}\n", result.json);
}

}  // namespace plait::cli

// `plait explain --html` and `--json`.
#include "plait/report.hpp"

#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "plait/serialize.hpp"

namespace plait::cli {

void stage_json_command(const Request& request) {
  if (request.gives_inputs())
    throw InputError("a stage's JSON is of the model for any inputs, so it takes no --input");
  const Model model = request.read_model();
  const std::string json =
      to_json(model, request.stage, ProgressLine().watching(pinned_options(model, request)));
  fmt::print("{}{}", json, json.ends_with('\n') ? "" : "\n");
}

void report_command(const Request& request) {
  const Model model = request.read_model();
  if (request.html_file) require_writable(*request.html_file, request.inputs_with(files_of(model)));
  const Options options = pinned_options(model, request);
  const Report result = !request.gives_inputs() && !request.profile
                            ? report(model, ProgressLine().watching(options))
                            : report(model, gather_values(model, request),
                                     ProgressLine().watching(options), request.profile);
  if (request.html_file) write_file(*request.html_file, {result.html});
  if (request.json) fmt::print("{}\n", result.json);
}

}  // namespace plait::cli

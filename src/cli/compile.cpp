// `plait compile`: a model's generated code, as files.
#include <filesystem>

#include "cli/file.hpp"
#include "cli/inputs.hpp"
#include "cli/progress.hpp"
#include "cli/request.hpp"
#include "cli/text.hpp"
#include "cli/values.hpp"

namespace plait::cli {

void compile_command(const Request& request) {
  const Model model = Model::load(request.model);
  if (!request.dims.empty()) check_size_names(inputs_of(model), request.dims);
  Options options = request.options;
  options.dims = request.dims;
  const std::vector<SourceFile> files =
      request.input_files.empty()
          ? emit(model, ProgressLine().watching(options))
          : emit(model, gather_values(model, request), ProgressLine().watching(options));

  const std::filesystem::path folder = request.emit_folder;
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    throw Error(
        fmt::format("cannot make the folder {}: {}", quote(request.emit_folder), error.message()));
  }
  for (const auto& [name, text] : files) {
    AtomicFile file(folder / name);
    file.write(text);
    file.commit();
    fmt::print("{}\n", (folder / name).string());
  }
}

}  // namespace plait::cli

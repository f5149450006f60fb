// The public interface of plait/output.hpp.
#include "plait/output.hpp"

#include <fstream>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/nki/module.hpp"
#include "driver/compile/machines.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/store/library/save.hpp"
#include "driver/store/library/side_files.hpp"
#include "driver/store/new_file.hpp"
#include "driver/store/replaceable.hpp"

namespace plait {
namespace {

namespace fs = std::filesystem;

using Fill = std::function<void(const WriteAt&)>;

bool is_stream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

fs::path behind_links(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::is_symlink(path, error) ? fs::canonical(path, error) : fs::path(path);
  return error ? fs::path(path) : real;
}

void fill_stream(const std::string& path, const Fill& fill) {
  std::string whole;
  fill([&](size_t offset, std::string_view bytes) {
    whole.resize(std::max(whole.size(), offset + bytes.size()));
    bytes.copy(&whole[offset], bytes.size());
  });
  if (!(std::ofstream(path, std::ios::binary) << whole << std::flush)) driver::cannot_write(path);
}

}  // namespace

Paths files_of_library(const std::string& path) {
  Paths files = driver::side_files_beside(behind_links(path));
  files.push_back(path);
  return files;
}

void write_file(const std::string& path, const std::vector<std::string_view>& parts,
                const Paths& inputs) {
  const auto in_order = [&](const WriteAt& write) {
    int64_t offset = 0;
    for (const std::string_view part : parts) {
      write(offset, part);
      offset += std::ssize(part);
    }
  };
  fill_file(path, in_order, inputs);
}

void fill_file(const std::string& path, const Fill& fill, const Paths& inputs) {
  driver::require_replaceable(path, inputs);
  if (is_stream(path)) return fill_stream(path, fill);
  driver::NewFile file(behind_links(path));
  fill([&](int64_t offset, std::string_view bytes) { file.write(offset, bytes); });
  file.sync();
  file.commit();
}

void require_writable(const std::string& path, const Paths& inputs) {
  driver::require_replaceable(path, inputs);
  if (is_stream(path)) return;
  const driver::NewFile trial(behind_links(path));
}

void require_savable(const std::string& path, const Paths& inputs) {
  const driver::LibraryFiles trial(path, inputs);
}

void require_emittable(const std::string& folder, const Options& options, const Paths& inputs) {
  const target::Target target = driver::target_for(options);
  const Paths names = driver::machine_of(target).printer.file_names(target);
  for (const std::string& name : names) require_writable(fs::path(folder) / name, inputs);
  // Bare weights bear no mark, but plait's own have their module beside them.
  const fs::path weights = fs::path(folder) / codegen::nki::kWeightsFile;
  if (contains(names, weights.filename().native()) && fs::exists(weights) &&
      !fs::exists(fs::path(folder) / names.front())) {
    driver::refuse_as_foreign(weights);
  }
}

}  // namespace plait

#include "driver/store/model_files.hpp"

#include <filesystem>

#include "base/error.hpp"
#include "base/mishap.hpp"
#include "base/private_copy.hpp"
#include "base/support.hpp"
#include "driver/store/identity.hpp"
#include "frontend/onnx/external_data.hpp"
#include "frontend/onnx/outline.hpp"

namespace plait::driver {
namespace {

namespace fs = std::filesystem;

constexpr int kMostReadings = 8;
/// Enough to tell a failed download by.
constexpr size_t kHeadBytes = 512;

using RangesByLocation = std::map<std::string, onnx::Ranges>;

bool is_large(size_t model_bytes, const RangesByLocation& external) {
  size_t total = model_bytes;
  for (const auto& [location, ranges] : external) {
    for (const auto& [start, end] : ranges) total += std::min(end - start, kMostCopiedBytes);
  }
  return total > kMostCopiedBytes;
}

/// The path with the links among its folders followed, so that swapping one changes nothing.
fs::path in_real_folder(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::canonical(path.parent_path() / ".", error);
  return error ? path : folder / path.filename();
}

/// One attempt, which counts if no file has changed meanwhile.
class Reading {
 public:
  explicit Reading(std::string path) : path_(std::move(path)), place_(in_real_folder(path_)) {}

  ModelFiles read() {
    const OpenFile file(path_);
    stamps_.emplace(place_, file.stamp());
    if (frontend::Source::is_kernel(path_))
      return {paths_, frontend::Source::of_kernel(file.read(0, file.size()), path_)};

    const auto outline = std::make_shared<const std::string>(onnx::outline_of(file));
    const RangesByLocation ranges =
        onnx::external_ranges(onnx::parse_model(*outline, quote(path_)));
    if (is_large(file.size(), ranges)) digests_ = {digest_of(file, {{0, file.size()}})};
    const MappedFile whole = file.map();
    const onnx::Source model{whole.bytes, whole.owner, path_, {}, map_external(ranges)};
    return {paths_, frontend::Source(digests_.empty() ? copy(model) : model),
            frontend::Source(onnx::Source{*outline, outline, path_}),
            digests_.empty() ? std::nullopt : std::optional(content_of(digests_))};
  }

  std::shared_ptr<const onnx::ExternalData> map_external(const RangesByLocation& ranges) {
    const auto data = std::make_shared<onnx::ExternalData>();
    for (const auto& [location, wanted] : ranges) {
      try {
        (*data)[location] = map_external(location, wanted);
      } catch (const ModelError& error) {
        (*data)[location].fault = error.what();
        if (!digests_.empty()) digests_.push_back(digest_of(std::span<const Array>()));
      }
    }
    return data;
  }

  onnx::Source copy(const onnx::Source& model) const {
    std::optional<onnx::Source> same = private_copy(model);
    if (!same) fail<ModelError>("cannot read {}: a file of it has been cut short", quote(path_));
    return std::move(*same);
  }

  bool was_undisturbed() const {
    return std::ranges::all_of(
        stamps_, [](const auto& entry) { return stamp_of(entry.first) == entry.second; });
  }

 private:
  onnx::ExternalFile map_external(const std::string& location, const onnx::Ranges& wanted) {
    const OpenFile file(onnx::locate(place_, location));
    stamps_.emplace(place_.parent_path() / location, file.stamp());
    paths_.push_back(place_.parent_path() / location);
    const std::string head = file.read(0, kHeadBytes);
    if (const std::string_view mishap = failed_download_in(head); !mishap.empty())
      fail<ModelError>("its data should be in {}, but {}", quote(location), mishap);

    const MappedFile whole = file.map();
    onnx::ExternalFile external{.size = file.size()};
    onnx::Ranges present;
    for (const auto& [start, end] : wanted) {
      if (start >= file.size()) break;
      present[start] = std::min(end, file.size());
      external.parts[start] = array_of(whole.bytes.substr(start, end - start), whole.owner);
    }
    if (!digests_.empty()) digests_.push_back(digest_of(file, present));
    return external;
  }

  std::string path_;
  fs::path place_;
  std::vector<std::string> paths_{place_};
  std::map<std::string, FileStamp> stamps_;
  /// One for each file so far, if the model is large.
  std::vector<Digest> digests_;
};

}  // namespace

Digest content_of(const ModelFiles& files) {
  return files.content ? *files.content : content_of(files.source);
}

ModelFiles read_model_files(const std::string& path) {
  std::optional<Digest> last;
  for (int attempt = 0; attempt < kMostReadings; ++attempt) {
    Reading reading(path);
    try {
      ModelFiles files = reading.read();
      if (reading.was_undisturbed()) return files;
      // What reads the same twice has only been touched, or replaced by its like.
      const Digest content = content_of(files);
      if (std::exchange(last, content) == content) return files;
    } catch (const ModelError&) {
      if (reading.was_undisturbed() || attempt + 1 == kMostReadings) throw;
    }
  }
  fail<ModelError>("cannot read {}: its files keep changing; load it when they are complete",
                   quote(path));
}

onnx::Source with_external_data(onnx::Source model) {
  const RangesByLocation ranges =
      onnx::external_ranges(onnx::parse_model(model.bytes, "the model"));
  if (ranges.empty() || model.path.empty()) return model;
  Reading reading(model.path);
  model.external = reading.copy({.external = reading.map_external(ranges)}).external;
  return model;
}

std::optional<onnx::Source> private_copy(const onnx::Source& mapped) {
  const auto external = std::make_shared<onnx::ExternalData>(*mapped.external);
  std::vector<Array> parts{array_of(mapped.bytes, mapped.owner)};
  for (const auto& [location, file] : *external) {
    for (const auto& [offset, part] : file.parts) parts.push_back(part);
  }
  const std::optional<std::vector<Array>> copies = plait::private_copy(parts);
  if (!copies) return std::nullopt;
  auto next = copies->begin();
  for (auto& [location, file] : *external) {
    for (auto& [offset, part] : file.parts) part = *++next;
  }
  return onnx::Source{bytes_of(copies->front()),
                      copies->front().owner(),
                      mapped.path,
                      mapped.extra_outputs,
                      external,
                      mapped.weights};
}

}  // namespace plait::driver

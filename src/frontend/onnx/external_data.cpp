#include "frontend/onnx/external_data.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "frontend/onnx/tensor_data.hpp"

namespace plait::onnx {
namespace {

namespace fs = std::filesystem;

struct Collector {
  std::vector<const TensorProto*> found;

  void add(const TensorProto& tensor) { found.push_back(&tensor); }

  void add(const SparseTensorProto& tensor) {
    add(tensor.values);
    add(tensor.indices);
  }

  void add(const AttributeProto& attribute) {
    add(attribute.tensor);
    add(attribute.sparse);
    add(attribute.graphs);
  }

  void add(const GraphProto& graph) {
    add(graph.initializers);
    add(graph.sparse_initializers);
    for (const NodeProto& node : graph.nodes) add(node.attributes);
  }

  template <class T>
  void add(const std::vector<T>& items) {
    for (const T& item : items) add(item);
  }
};

Ranges merged(const Ranges& ranges) {
  Ranges apart;
  for (const auto& [start, end] : ranges) {
    if (apart.empty() || start > apart.rbegin()->second) apart[start] = end;
    apart.rbegin()->second = std::max(apart.rbegin()->second, end);
  }
  return apart;
}

bool stays_in_folder(std::string_view location) {
  return !location.empty() && location[0] != '/' && location.find('\0') == std::string::npos &&
         fmt::format("/{}/", location).find("/../") == std::string::npos;
}

/// Both are real paths. An empty folder holds nothing.
bool is_under(const fs::path& path, const fs::path& folder) {
  return !folder.empty() && std::ranges::mismatch(folder, path).in1 == folder.end();
}

/// A Hugging Face cache may keep the large files of all its models in one store, as
/// CACHE/blobs/PREFIX/HASH. That counts only for the models in the same cache.
bool is_shared_blob(const fs::path& path, const fs::path& model_folder) {
  const fs::path store = path.parent_path().parent_path();
  std::error_code ignored;
  return is_under(model_folder, store.parent_path()) &&
         fs::exists(store / ".huggingface-shared-blobs", ignored);
}

}  // namespace

std::vector<const TensorProto*> tensors_in(const ModelProto& model) {
  Collector collector;
  collector.add(model.graph);
  for (const FunctionProto& function : model.functions) {
    collector.add(function.defaults);
    collector.add(function.body);
  }
  return std::move(collector.found);
}

std::vector<TensorProto> external_tensors(const ModelProto& model) {
  std::vector<TensorProto> found;
  for (const TensorProto* tensor : tensors_in(model)) {
    if (tensor->is_external) found.push_back(*tensor);
  }
  return found;
}

std::map<std::string, Ranges> external_ranges(const ModelProto& model) {
  std::map<std::string, Ranges> all;
  for (const TensorProto& tensor : external_tensors(model)) {
    try {
      const auto [location, offset, length] = extent_of(tensor);
      size_t& end = all[std::string(location)][offset];
      end = std::max(end, offset + std::min(length, SIZE_MAX - offset));
    } catch (const Error&) {
      continue;
    }
  }
  for (auto& [location, ranges] : all) ranges = merged(ranges);
  return all;
}

fs::path locate(const fs::path& model, const std::string& location) {
  if (!stays_in_folder(location)) {
    fail<ModelError>("its external location is {}, and must be a relative path without \"..\"",
                     quote(location));
  }
  const fs::path path = model.parent_path() / location;
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail<ModelError>(
        "cannot read {}: {}; the model keeps its weights in that file, which must stay beside it",
        quote(path.native()), error.message());
  }
  const fs::path folder = fs::canonical(model.parent_path() / ".", error);
  if (!is_under(real, folder) && !is_under(real, fs::canonical(model, error).parent_path()) &&
      !is_shared_blob(real, folder)) {
    fail<ModelError>(
        "its external location {} leads by a link to {}, which is outside the model's folder {}; "
        "put the file itself there",
        quote(location), quote(real.native()), quote(folder.native()));
  }
  return real;
}

}  // namespace plait::onnx

// A model in any of the forms that the front ends read. The driver knows models only as this.
#pragma once

#include <variant>

#include "frontend/onnx/import.hpp"

namespace plait {
namespace text {
struct Document;
}

namespace frontend {

// An ONNX model asks the most of these, and the others use a part.
using onnx::Imported;
using onnx::ImportOptions;
using onnx::NeedsCall;
using onnx::Signature;

class Source {
 public:
  explicit Source(onnx::Source model) : form_(std::move(model)) {}
  /// Throws if the kernel is wrong whatever its sizes.
  explicit Source(text::Document kernel);
  /// Whether the file's extension is `.plait` or `.json`. Any other stands for ONNX.
  static bool is_kernel(const std::string& path);
  /// From the contents of such a file.
  static Source of_kernel(std::string_view contents, const std::string& path);

  /// The same, with these tensors after its outputs. Importing it checks the names.
  Source with_outputs(std::vector<std::string> names) const;

  /// The same, with these weights too. Importing it checks them.
  Source with_weights(const Weights& more) const;
  const Weights& weights() const;

  /// `dims` pins named input sizes; a name that no input has is an InputError.
  Signature signature(const std::map<std::string, int64_t>& dims = {}) const;
  /// A graph in a context of its own. What is wrong only with `options.call` is an InputError.
  Imported import(const ImportOptions& options) const;

  /// One of these two is null.
  const onnx::Source* as_onnx() const { return std::get_if<onnx::Source>(&form_); }
  const text::Document* as_document() const {
    return as_onnx() != nullptr ? nullptr : std::get<1>(form_).get();
  }

  /// Empty if it did not come from a file.
  std::string path() const;

 private:
  std::variant<onnx::Source, std::shared_ptr<const text::Document>> form_;
  std::vector<std::string> extra_outputs_;  ///< A kernel's. An ONNX source has its own.
};

}  // namespace frontend
}  // namespace plait

#pragma once

#include "driver/store/model_files.hpp"

namespace plait::driver {

/// A model as it was when it was loaded, whatever has happened to its files since.
///
/// A small one is a private copy. A large one holds on to its files, which outlive their names, and
/// to a digest. Each use of its weights makes a private copy for the while, and checks that.
class KeptModel {
 public:
  explicit KeptModel(ModelFiles files) : files_(std::move(files)) {}
  /// One that no file can change.
  explicit KeptModel(frontend::Source source) : KeptModel(ModelFiles{{}, std::move(source)}) {}
  /// One that is no longer to be had.
  static KeptModel lost(std::string reason);

  /// The same, with these tensors after its outputs.
  KeptModel with_outputs(const std::vector<std::string>& names) const;
  /// The same, with these weights too. It shares their elements.
  KeptModel with_weights(const frontend::Weights& weights) const;

  /// To import, and then to let go. A ModelError if it is lost, or large and written over.
  frontend::Source source() const;
  /// For everything but importing: it may lack the weights, and costs nothing.
  const frontend::Source& outline() const;
  /// A digest of its files and its weights.
  Digest content() const;
  /// Of the files that it was loaded from.
  std::vector<std::string> paths() const {
    return files_ ? files_->paths : std::vector<std::string>();
  }

 private:
  KeptModel() = default;
  const ModelFiles& files() const;

  std::optional<ModelFiles> files_;
  std::string why_lost_;
};

}  // namespace plait::driver

#include "driver/store/kept_model.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/store/archive.hpp"
#include "driver/store/identity.hpp"

namespace plait::driver {

KeptModel KeptModel::lost(std::string reason) {
  KeptModel model;
  model.why_lost_ = std::move(reason);
  return model;
}

const ModelFiles& KeptModel::files() const {
  if (!files_)
    fail<ModelError>("this call needs the model compiled again, but {}; load it anew", why_lost_);
  return *files_;
}

KeptModel KeptModel::with_outputs(const std::vector<std::string>& names) const {
  ModelFiles same = files();
  same.source = same.source.with_outputs(names);
  if (same.outline) same.outline = same.outline->with_outputs(names);
  return KeptModel(std::move(same));
}

KeptModel KeptModel::with_weights(const frontend::Weights& weights) const {
  ModelFiles same = files();
  same.source = same.source.with_weights(weights);
  if (same.outline) same.outline = same.outline->with_weights(weights);
  return KeptModel(std::move(same));
}

frontend::Source KeptModel::source() const {
  const ModelFiles& kept = files();
  if (!kept.content) return kept.source;
  if (std::optional<onnx::Source> copy = private_copy(*kept.source.as_onnx())) {
    frontend::Source source(std::move(*copy));
    if (content_of(source) == *kept.content) return source;
  }
  fail<ModelError>(
      "this needs the weights of {}, but {} has been written over since it was loaded; load it "
      "anew. To replace a model of over {} MiB that is in use, write new files and rename them",
      quote(kept.paths.front()), kept.paths.size() > 1 ? "it or its external data" : "it",
      kMostCopiedBytes >> 20);
}

const frontend::Source& KeptModel::outline() const {
  const ModelFiles& kept = files();
  return kept.outline ? *kept.outline : kept.source;
}

Digest KeptModel::content() const {
  return Writer()(content_of(files()), outline().weights()).digest();
}

}  // namespace plait::driver

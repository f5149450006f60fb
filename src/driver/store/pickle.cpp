// A program as bytes, which every later release of plait can read.
//
// Machine code suits only the build that made it, and only some processors. So the options and the
// model come first, in a form that stays readable, and a reader that cannot use what follows them
// compiles the model again.
#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/program/device.hpp"
#include "driver/program/program.hpp"
#include "driver/store/fields.hpp"
#include "driver/store/identity.hpp"
#include "driver/store/options.hpp"
#include "frontend/onnx/external_data.hpp"
#include "frontend/onnx/tensor_data.hpp"
#include "frontend/text/text.hpp"

namespace plait::driver {
namespace {

enum class ModelForm : uint8_t {
  Lost = 0,
  OnnxAlone = 1,  ///< With a digest in place of its external data. It is no longer written.
  Json = 2,
  Onnx = 3,
};

/// By location: the fault, the size and the parts.
using StoredFiles = std::map<std::string, std::tuple<std::string, size_t, std::map<size_t, Array>>>;

std::optional<StoredFiles> stored_files(const onnx::Source& model) {
  if (model.external == nullptr) return std::nullopt;
  StoredFiles files;
  for (const auto& [location, file] : *model.external)
    files[location] = {file.fault, file.size, file.parts};
  return files;
}

std::shared_ptr<const onnx::ExternalData> restored(const std::optional<StoredFiles>& files) {
  if (!files) return nullptr;
  const auto data = std::make_shared<onnx::ExternalData>();
  for (const auto& [location, file] : *files)
    (*data)[location] = std::make_from_tuple<onnx::ExternalFile>(file);
  return data;
}

/// The digest that `OnnxAlone` has: of each external tensor's bytes, which need no unpacking.
Digest external_digest(const onnx::Source& model) {
  onnx::TensorReader reader(model);
  const auto stored_bytes = [&](onnx::TensorProto tensor) {
    tensor.dims = {static_cast<int64_t>(onnx::extent_of(tensor).length)};
    tensor.data_type = static_cast<int64_t>(DType::U8);
    return reader.read(tensor);
  };
  const auto tensors = onnx::external_tensors(onnx::parse_model(model.bytes, "the model"));
  return digest_of(mapped(tensors, stored_bytes), Pages::Release);
}

void write_model(Writer& writer, const KeptModel& model) {
  std::optional<frontend::Source> source;
  try {
    source = model.source();
  } catch (const ModelError&) {
    writer(ModelForm::Lost);
    return;
  }
  if (const onnx::Source* file = source->as_onnx()) {
    writer(ModelForm::Onnx, array_of(file->bytes, file->owner), file->path, stored_files(*file));
  } else {
    const auto json = std::make_shared<const std::string>(text::to_json(*source->as_document()));
    writer(ModelForm::Json, array_of(*json, json), source->path(), Digest());
  }
  writer(source->weights());
}

KeptModel read_model(Reader& reader, const Options& options) {
  const auto form = reader.read<ModelForm>();
  if (form == ModelForm::Lost)
    return KeptModel::lost("its files had changed or gone when the program was stored");
  const auto kept = [&](auto model) {
    const auto weights =
        reader.version() > 1 ? reader.read<frontend::Weights>() : frontend::Weights();
    return KeptModel(frontend::Source(std::move(model)).with_outputs(options.extra_outputs))
        .with_weights(weights);
  };
  const auto [bytes, path] = reader.read<std::pair<Array, std::string>>();
  onnx::Source model{bytes_of(bytes), bytes.owner(), path};
  if (form == ModelForm::Onnx) {
    model.external = restored(reader.read<std::optional<StoredFiles>>());
    return kept(model);
  }
  const auto digest = reader.read<Digest>();
  if (form == ModelForm::Json) return kept(text::from_json(bytes_of(bytes), path));
  model = with_external_data(std::move(model));
  if (external_digest(model) == digest) return kept(model);
  return KeptModel::lost(fmt::format("the external data of {} has changed", quote(path)));
}

/// Whether compiling again could give code that runs here, where this does not.
bool is_for_another_machine(const Compiled& variant, const Options& options) {
  const Artifact& artifact = variant.artifact;
  const bool names_architecture = options.target.find(':') != std::string::npos;
  if (!artifact.device) return !names_architecture && !why_cannot_run(artifact.processor).empty();
  return !why_cannot_run(artifact.processor).empty() ||
         (!names_architecture && !why_cannot_run(*artifact.device).empty());
}

}  // namespace

void CompiledProgram::write(Writer& writer) const {
  writer(Kind::Compiled);
  write_options(writer, options_);
  write_model(writer, model_);
  writer(runner_.runs(), build_identity());

  const std::vector<Compiled> variants = compiled_variants();
  writer(signature(), general_ != nullptr, variants);
  write_weights(writer, weights_of(variants));
}

std::shared_ptr<const Program::Impl> CompiledProgram::read(Reader& reader,
                                                           const ProgressCallback& progress) {
  Options options = read_options(reader);
  KeptModel model = read_model(reader, options);
  const auto [runs, build] = reader.read<std::pair<int64_t, std::string>>();

  Opening opening;
  std::vector<Compiled> variants;
  const auto is_foreign = [&](const Compiled& one) { return is_for_another_machine(one, options); };
  bool is_usable = !build.empty() && build == build_identity();
  if (is_usable) {
    bool has_general = false;
    reader(opening.signature, has_general, variants);
    is_usable = !has_general || !is_foreign(variants.front());
    std::erase_if(variants, is_foreign);
    if (is_usable) StoredWeights(reader).fill(variants);
    if (is_usable && has_general) {
      opening.general = std::move(variants.front());
      variants.erase(variants.begin());
    }
  }

  options.progress = progress;
  const std::shared_ptr<CompiledProgram> program =
      is_usable ? restore(std::move(model), options, std::move(opening), std::move(variants))
                : compile(std::move(model), options);
  program->runner_.set_runs(runs);
  return program;
}

}  // namespace plait::driver

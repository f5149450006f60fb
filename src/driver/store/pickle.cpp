// A program as bytes, which every later release of plait can read.
//
// Machine code suits only the build that made it, and only some processors. So the options and the
// model come first, in a form that never changes, and a reader that cannot use what follows them
// compiles the model again.
#include "base/support.hpp"
#include "driver/device.hpp"
#include "driver/program.hpp"
#include "driver/store/fields.hpp"
#include "driver/store/identity.hpp"
#include "frontend/text/text.hpp"

namespace plait::driver {
namespace {

enum class ModelForm : uint8_t { Lost = 0, Onnx = 1, Json = 2 };
enum class CacheUse : uint8_t { Never = 0, ByDefault = 1, Always = 2 };

template <class Archive, class Given>
void transfer_options(Archive& archive, Given& options) {
  CacheUse cache = CacheUse::ByDefault;
  if (options.cache) cache = *options.cache ? CacheUse::Always : CacheUse::Never;
  archive(options.target, options.threads, options.dims, options.exact, options.seed,
          options.deterministic, options.precision, options.extra_outputs, cache);
  if constexpr (!std::is_const_v<Given>) {
    if (cache != CacheUse::ByDefault) options.cache = cache == CacheUse::Always;
  }
}

void write_model(Writer& writer, const KeptModel& model) {
  try {
    const frontend::Source& source = model.source();
    const Digest external_data = external_data_of(source);
    if (const onnx::Source* file = source.as_onnx()) {
      writer(ModelForm::Onnx, array_of(file->bytes, file->owner), file->path, external_data);
    } else {
      const auto json = std::make_shared<const std::string>(text::to_json(*source.as_document()));
      writer(ModelForm::Json, array_of(*json, json), source.path(), external_data);
    }
  } catch (const ModelError&) {
    writer(ModelForm::Lost);
  }
}

KeptModel read_model(Reader& reader, const Options& options) {
  const auto form = reader.read<ModelForm>();
  if (form == ModelForm::Lost) return {};
  const auto [bytes, path, external_data] = reader.read<std::tuple<Array, std::string, Digest>>();
  const frontend::Source source =
      form == ModelForm::Onnx ? frontend::Source(onnx::Source{bytes_of(bytes), bytes.owner(), path})
                              : frontend::Source(text::from_json(bytes_of(bytes), path));
  return {source.with_outputs(options.extra_outputs), external_data};
}

/// Whether compiling again could give code that runs here, where this does not.
bool is_for_another_machine(const Compiled& variant, const Options& options) {
  const Artifact& artifact = variant.artifact;
  const bool names_architecture = options.target.find(':') != std::string::npos;
  if (!artifact.device) return !names_architecture && !why_cannot_run(artifact.processor).empty();
  return !why_cannot_run(artifact.processor).empty() ||
         (!names_architecture && !why_cannot_run(artifact.device->gpu).empty());
}

}  // namespace

void CompiledProgram::write(Writer& writer) const {
  writer(Kind::Compiled);
  transfer_options(writer, options_);
  write_model(writer, model_);
  writer(runs_.load(), build_identity());

  writer(signature(), general_ ? std::optional(general_->compiled()) : std::nullopt,
         mapped(special_variants(), [](const Shared& variant) { return variant->compiled(); }));
}

std::shared_ptr<const Program::Impl> CompiledProgram::read(Reader& reader,
                                                           const ProgressCallback& progress) {
  Options options;
  transfer_options(reader, options);
  KeptModel model = read_model(reader, options);
  const auto [runs, build] = reader.read<std::pair<int64_t, std::string>>();

  Opening opening;
  std::vector<Compiled> variants;
  const auto is_foreign = [&](const Compiled& one) { return is_for_another_machine(one, options); };
  bool is_usable = !build.empty() && build == build_identity();
  if (is_usable) {
    reader(opening.signature, opening.general, variants);
    is_usable = !opening.general || !is_foreign(*opening.general);
    std::erase_if(variants, is_foreign);
  }

  options.progress = progress;
  const std::shared_ptr<CompiledProgram> program =
      is_usable ? restore(std::move(model), options, std::move(opening), std::move(variants))
                : compile(std::move(model), options);
  program->runs_ = runs;
  return program;
}

}  // namespace plait::driver

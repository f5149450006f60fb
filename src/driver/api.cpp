// The public interface.
#include <filesystem>

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/machines.hpp"
#include "driver/compile/processor.hpp"
#include "driver/program/program.hpp"
#include "driver/report/report.hpp"
#include "driver/report/work.hpp"
#include "frontend/onnx/external_data.hpp"
#include "frontend/onnx/given_weights.hpp"
#include "frontend/onnx/operators.hpp"
#include "frontend/onnx/proto.hpp"
#include "frontend/onnx/tensor_data.hpp"
#include "frontend/text/text.hpp"
#include "ir/print.hpp"
#include "plait/files.hpp"
#include "plait/interop.hpp"
#include "plait/metadata.hpp"
#include "plait/passes.hpp"
#include "plait/plait.hpp"

namespace plait {
namespace {

target::Target runnable_target(const Options& options) {
  target::Target target = driver::target_for(options);
  if (const std::string reason = driver::why_cannot_run(driver::processor_of(target.cpu));
      !reason.empty())
    fail<DeviceError>("{} cannot run here: {}", target.name(), reason);
  return target;
}

frontend::Source source_of(const Model& model, const Options& options) {
  return model.impl().kept.source().with_outputs(options.extra_outputs);
}

frontend::Signature signature_of(const Model& model) {
  return on_deep_stack([&] { return model.impl().kept.outline().signature(); });
}

/// The graph that needs no call.
ir::Graph general_graph(const Model& model, const Options& options) {
  if (options.progress) options.progress({"reading"});
  return driver::import_model(model.impl().kept.source(), options).graph;
}

/// The graph that serves a call, and the arrays for its inputs.
struct Specialised {
  ir::Graph graph;
  NamedArrays inputs;
};

template <class Inputs>
Specialised specialise(const Model& model, const Inputs& inputs, const Options& options) {
  if (options.progress) options.progress({"reading"});
  const frontend::Source source = source_of(model, options);
  // For its errors: an import for a call would blame the model's own faults on the inputs.
  driver::import_general(source, options);
  const driver::Parameters parameters(driver::signature_for(source, options));
  const driver::Call call = parameters.match(inputs);
  parameters.validate(call);
  const frontend::Imported imported = driver::import_for_call(source, options, parameters, call);
  const auto arrays = mapped(imported.inputs, [&](const frontend::Imported::Input& input) {
    if (input.name.empty()) return Array(DType::I64, {2});  // The state of a program's first run.
    return call[parameters.position_of(input.name)].arrays[input.element];
  });
  Specialised result{imported.graph};
  for (size_t n = 0; n < arrays.size(); ++n) {
    std::string& name = result.graph.inputs[n].label().name;
    while (!result.inputs.emplace(name, arrays[n]).second) name += '\'';
  }
  return result;
}

std::vector<Array> tensors_of(std::vector<Value> values, const std::vector<TensorInfo>& outputs) {
  std::vector<Array> arrays;
  arrays.reserve(values.size());
  for (Value& value : values) {
    if (value.form != Value::Form::Tensor) {
      fail<InputError>("output {} is {}, which only a run on NamedValues can return",
                       quote(outputs[arrays.size()].name),
                       value.form == Value::Form::Sequence ? "a sequence" : "absent");
    }
    arrays.push_back(std::move(value.arrays.front()));
  }
  return arrays;
}

std::vector<KernelProfile> profile_call(const Program::Impl& program, const driver::Call& call,
                                        const ProgressCallback& progress) {
  std::vector<KernelProfile> kernels;
  program.run(call, {}, progress, &kernels);
  return kernels;
}

std::vector<double> time_kernels(const Program::Impl& program, const driver::Call& call,
                                 const ProgressCallback& progress) {
  return mapped(profile_call(program, call, progress),
                [](const KernelProfile& kernel) { return kernel.seconds; });
}

std::string text_at(Stage stage, const ir::Graph& graph, const target::Target& target,
                    const Options& options) {
  if (stage == Stage::Graph) return text::format(text::transcribe(graph));
  if (stage == Stage::Optimized) return ir::to_string(driver::optimized(graph, target));
  const driver::Forms forms = driver::forms_of(graph, target, options.progress);
  if (stage == Stage::Fused) return fuse::to_string(forms.plan);
  if (stage == Stage::Scheduled)
    return ir::to_string(lower::make_mixed(forms.schedule, forms.lowered.placement).module);
  if (stage == Stage::Lowered) return ir::to_string(forms.lowered.module);
  const driver::Printer& printer = driver::machine_of(target).printer;
  if (stage == Stage::Source) return printer.source(forms, target);
  if (printer.assembly == nullptr) {
    fail<UnsupportedError>("only a CPU has the stage assembly; for {}, the last stage is source",
                           target.name());
  }
  return printer.assembly(forms, target);
}

std::vector<SourceFile> files_for(const ir::Graph& graph, const target::Target& target,
                                  const Options& options) {
  return driver::machine_of(target).printer.files(graph, target, options.progress);
}

template <class Inputs>
std::vector<Comparison> check_call(const Model& model, const Inputs& inputs, const Options& given,
                                   double tolerance) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = runnable_target(options);
    const auto [graph, arrays] = specialise(model, inputs, options);
    return driver::check_graph(graph, arrays, target, tolerance, options.progress);
  });
}

}  // namespace

std::string_view version() { return PLAIT_VERSION; }

Model Model::load(const std::string& path) {
  if (path.ends_with(".so")) {
    fail<ModelError>(
        "{} is a compiled library, which can only be run: by `plait.load`, `plait run` or `plait "
        "bench`",
        quote(path));
  }
  return driver::model_of(
      driver::KeptModel(on_deep_stack([&] { return driver::read_model_files(path); })));
}

Model Model::from_bytes(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return driver::model_of(driver::KeptModel(frontend::Source(onnx::Source{*owner, owner, ""})));
}

Model Model::with_weights(const NamedArrays& weights) const {
  frontend::Weights copies;
  for (const auto& [name, array] : weights)
    copy_into(copies[name] = Array(array.dtype(), array.shape()), array);
  const Model same = driver::model_of(impl_->kept.with_weights(copies));
  signature_of(same);  // For what it finds wrong with them.
  return same;
}

Model model_of(const Program& program) {
  const auto* compiled = dynamic_cast<const driver::CompiledProgram*>(&program.impl());
  if (compiled == nullptr)
    fail<UnsupportedError>("this program was loaded from a library, which holds no model");
  return driver::model_of(compiled->model().with_outputs({}));
}

std::vector<std::string> files_of(const Model& model) { return model.impl().kept.paths(); }

Model with_data_in(std::string bytes, const std::string& folder) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  const std::filesystem::path place = std::filesystem::path(folder) / "the model's bytes";
  onnx::Source model =
      on_deep_stack([&] { return driver::with_external_data({*owner, owner, place}); });
  model.path.clear();  // Its weights may be in the bytes too, so they are not for the cache.
  return driver::model_of(driver::KeptModel(frontend::Source(std::move(model))));
}

void require_external_data(const Model& model, const std::vector<std::string>& replaced) {
  const driver::KeptModel& kept = model.impl().kept;
  const onnx::Source* outline = kept.outline().as_onnx();
  if (outline == nullptr) return;
  const std::vector<onnx::TensorProto> tensors = on_deep_stack([&] {
    onnx::ModelProto proto = onnx::parse_model(outline->bytes, "the model");
    std::erase_if(proto.graph.initializers,
                  [&](const onnx::TensorProto& tensor) { return contains(replaced, tensor.name); });
    return onnx::external_tensors(proto);
  });
  if (tensors.empty()) return;
  onnx::TensorReader reader(*kept.source().as_onnx());
  for (const onnx::TensorProto& tensor : tensors) reader.read(tensor);
}

std::vector<std::string> initializers_of(const Model& model) {
  const onnx::Source* outline = model.impl().kept.outline().as_onnx();
  if (outline == nullptr) return {};
  return on_deep_stack([&] {
    return onnx::initializer_names(onnx::parse_model(outline->bytes, "the model").graph);
  });
}

Metadata metadata_of(const Model& model) {
  const onnx::Source* outline = model.impl().kept.outline().as_onnx();
  if (outline == nullptr) fail<ModelError>("the model is a kernel, and only ONNX has metadata");
  return onnx::parse_metadata(outline->bytes,
                              outline->path.empty() ? "the model" : quote(outline->path));
}

const std::vector<TensorInfo>& Program::inputs() const { return impl_->signature().inputs; }
const std::vector<TensorInfo>& Program::defaults() const { return impl_->signature().defaults; }
const std::vector<TensorInfo>& Program::outputs() const { return impl_->signature().outputs; }
int Program::threads() const { return impl_->threads(); }
int Program::compilations() const { return impl_->compilations(); }
int Program::cache_hits() const { return impl_->cache_hits(); }
const std::string& Program::target() const { return impl_->target(); }
std::vector<KernelInfo> Program::kernels() const { return impl_->kernels(); }

std::vector<Value> Program::run(const NamedValues& inputs, const ProgressCallback& progress) const {
  return impl_->run(impl_->parameters().match(inputs), {}, progress);
}
std::vector<Value> Program::run(const NamedValues& inputs, const NamedArrays& out,
                                const ProgressCallback& progress) const {
  const driver::Parameters& parameters = impl_->parameters();
  return impl_->run(parameters.match(inputs), parameters.match_outputs(out), progress);
}
std::vector<Array> Program::run(const NamedArrays& inputs) const { return run(inputs, {}); }
std::vector<Array> Program::run(const NamedArrays& inputs, const NamedArrays& out) const {
  const driver::Parameters& parameters = impl_->parameters();
  return tensors_of(impl_->run(parameters.match(inputs), parameters.match_outputs(out)), outputs());
}
std::vector<Array> Program::run(const std::vector<Array>& inputs) const {
  return tensors_of(impl_->run(impl_->parameters().match(inputs)), outputs());
}

std::vector<double> Program::profile(const NamedValues& inputs,
                                     const ProgressCallback& progress) const {
  return time_kernels(*impl_, impl_->parameters().match(inputs), progress);
}
std::vector<double> Program::profile(const NamedArrays& inputs) const {
  return time_kernels(*impl_, impl_->parameters().match(inputs), {});
}

std::vector<KernelProfile> profile_kernels(const Program& program, const NamedValues& inputs) {
  return profile_call(program.impl(), program.impl().parameters().match(inputs), {});
}

Program compile(const Model& model, const Options& options) {
  const driver::KeptModel kept = model.impl().kept.with_outputs(options.extra_outputs);
  return Program(on_deep_stack([&] { return driver::CompiledProgram::compile(kept, options); }));
}

std::string explain(const Model& model, Stage stage, const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    return text_at(stage, general_graph(model, options), target, options);
  });
}

std::string explain(const Model& model, const NamedValues& inputs, Stage stage,
                    const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    return text_at(stage, specialise(model, inputs, options).graph, target, options);
  });
}

std::vector<std::string> passes(const Options& options) {
  return mapped(driver::machine_of(driver::target_for(options)).passes,
                [](const optimize::Pass& pass) { return std::string(pass.name); });
}

std::string explain_after(const Model& model, std::string_view pass, const Options& given,
                          const std::optional<NamedValues>& inputs) {
  const std::vector<std::string> names = passes(given);
  const int last = position_of(names, pass);
  if (last < 0) {
    fail<InputError>("{} has no pass {}; expected one of {}", given.target, quote(pass),
                     join(names, ", ", std::identity()));
  }
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    const ir::Graph graph =
        inputs ? specialise(model, *inputs, options).graph : general_graph(model, options);
    return ir::to_string(
        optimize::optimize(graph, target, driver::machine_of(target).passes.first(last + 1)));
  });
}

Report report(const Model& model, const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    return driver::report_on(general_graph(model, options), target,
                             {model.impl().kept.outline().path()}, options.progress);
  });
}

Report report(const Model& model, const NamedValues& inputs, const Options& given, bool profile) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = profile ? runnable_target(options) : driver::target_for(options);
    const auto [graph, arrays] = specialise(model, inputs, options);
    return driver::report_on(graph, target, {model.impl().kept.outline().path(), &arrays, profile},
                             options.progress);
  });
}

std::vector<SourceFile> emit(const Model& model, const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    return files_for(general_graph(model, options), target, options);
  });
}

std::vector<SourceFile> emit(const Model& model, const NamedValues& inputs, const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const target::Target target = driver::target_for(options);
    return files_for(specialise(model, inputs, options).graph, target, options);
  });
}

std::vector<Comparison> check(const Model& model, const NamedArrays& inputs, const Options& options,
                              double tolerance) {
  return check_call(model, inputs, options, tolerance);
}
std::vector<Comparison> check(const Model& model, const NamedValues& inputs, const Options& options,
                              double tolerance) {
  return check_call(model, inputs, options, tolerance);
}

std::vector<KernelWork> work_of_kernels(const Model& model, const NamedValues& inputs,
                                        const Options& given) {
  return on_deep_stack(given, [&](const Options& options) {
    const auto [graph, arrays] = specialise(model, inputs, options);
    return driver::work_of_kernels(graph, arrays, driver::target_for(options));
  });
}

std::vector<TensorInfo> inputs_of(const Model& model) { return signature_of(model).inputs; }
std::vector<TensorInfo> defaults_of(const Model& model) { return signature_of(model).defaults; }
std::vector<TensorInfo> outputs_of(const Model& model) { return signature_of(model).outputs; }
const NamedLabels& labels_of(const Program& program) { return program.impl().signature().labels; }
NamedLabels labels_of(const Model& model, const Options& options) {
  const frontend::Source& outline = model.impl().kept.outline();
  if (outline.as_onnx() == nullptr) return {};
  return on_deep_stack(
      [&] { return outline.with_outputs(options.extra_outputs).signature().labels; });
}

std::vector<OperatorInfo> operators() {
  std::vector<OperatorInfo> all = mapped(onnx::all_operators(), [](const onnx::Operator& op) {
    return OperatorInfo{std::string(op.name), std::string(op.domain), std::string(op.note)};
  });
  std::ranges::sort(all, {}, [](const OperatorInfo& op) { return std::tie(op.domain, op.name); });
  return all;
}

std::vector<TargetInfo> targets() { return driver::all_targets(); }

}  // namespace plait

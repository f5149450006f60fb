// The public ways into and out of the kernel language, the builder, JSON and lowered functions.
#include "plait/serialize.hpp"

#include "base/deep_stack.hpp"
#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/machines.hpp"
#include "frontend/builder/state.hpp"
#include "frontend/text/text.hpp"
#include "ir/json.hpp"
#include "ir/print.hpp"
#include "lower/atomics.hpp"
#include "plait/lowered.hpp"
#include "plait/trust.hpp"

namespace plait {

struct Lowered::Impl {
  ir::Module module;
};

namespace {

Model model_of(text::Document document) {
  return driver::model_of(driver::KeptModel(frontend::Source(std::move(document))));
}

ir::Graph graph_of(const Model& model, const Options& options) {
  return driver::import_model(model.impl().kept.source(), options).graph;
}

ir::Module module_at(Stage stage, const Model& model, const Options& options) {
  const target::Target target = driver::target_for(options);
  const driver::Forms forms = driver::forms_of(graph_of(model, options), target, options.progress);
  ir::Module module = stage == Stage::Lowered
                          ? forms.lowered.module
                          : lower::make_mixed(forms.schedule, forms.lowered.placement).module;
  lower::retarget(module, driver::machine_of(target).atomics(target));
  return module;
}

ir::Module verified_module(std::string_view json) {
  ir::Module module = ir::module_from_json(json);
  try {
    lower::verify_atomics(module);
  } catch (const Error& error) {
    std::string_view fault = error.what();
    if (fault.starts_with("internal error")) fault.remove_prefix(fault.find(": ") + 2);
    fail<ModelError>("the JSON, at /functions: {}", fault);
  }
  return module;
}

AtomicInfo atomic_info(Atomics implementation, std::string_view operation, DType dtype) {
  constexpr const char* kMethods[] = {"unsupported", "native", "negated add", "compare-and-swap",
                                      "compare-and-swap of a word"};
  return {std::string(name_of(implementation)), std::string(operation), dtype,
          kMethods[static_cast<int>(target::atomic_method(implementation, operation, dtype))]};
}

FunctionInfo function_info(const ir::Function& function) {
  constexpr const char* kKinds[] = {"mixed", "host", "device", "shared"};
  FunctionInfo described{.name = function.name,
                         .kind = kKinds[static_cast<int>(function.kind)],
                         .thread_axes = mapped(function.thread_axes,
                                               [](ir::Expr axis) { return ir::to_string(axis); }),
                         .no_alias = function.no_alias,
                         .text = ir::to_string(function)};
  std::map<std::string, int> earlier;
  for (const ir::Expr param : function.params) {
    const int count = earlier[param.name()]++;
    described.parameters.push_back(
        {count == 0 ? param.name() : fmt::format("{}.{}", param.name(), count),
         ir::to_string(param.type())});
  }
  ir::walk(function.body, [&](const ir::Stmt& stmt) {
    const auto* atomic = std::get_if<ir::Atomic>(&stmt);
    if (atomic == nullptr) return;
    described.atomics.push_back(
        atomic_info(atomic->implementation, info(atomic->op).name, atomic->pointer.dtype()));
    described.atomics.back().yields_previous = atomic->previous.defined();
  });
  return described;
}

}  // namespace

Model parse(std::string_view text, std::string_view kernel) {
  return on_deep_stack([&] { return model_of(text::parse(text, "", kernel)); });
}

Model from_json(std::string_view json) {
  return on_deep_stack([&] { return model_of(text::from_json(json)); });
}

Model build::Builder::finish() const {
  return driver::model_of(driver::KeptModel(source_of(*state_)));
}

Model trusted(const Model& model) {
  const text::Document* document = model.impl().kept.outline().as_document();
  if (document == nullptr || document->is_trusted) return model;
  return on_deep_stack([&] {
    text::Document believed = *document;
    believed.is_trusted = true;
    return driver::model_of(driver::KeptModel(
        driver::ModelFiles{model.impl().kept.paths(), frontend::Source(std::move(believed))}));
  });
}

std::string to_json(const Model& model, Stage stage, const Options& options) {
  if (stage == Stage::Graph)
    return on_deep_stack([&] { return text::to_json(text::transcribe(graph_of(model, options))); });
  if (stage == Stage::Scheduled || stage == Stage::Lowered)
    return Lowered(model, stage, options).to_json();
  fail<InputError>("only the stages graph, scheduled and lowered go to JSON");
}

std::vector<AtomicInfo> atomic_support() {
  std::vector<AtomicInfo> table;
  for (const Atomics implementation : kAllAtomics) {
    for (const char* operation : {"add", "sub", "mul", "min", "max"}) {
      for (const DType dtype : all_dtypes())
        table.push_back(atomic_info(implementation, operation, dtype));
    }
  }
  return table;
}

Lowered::Lowered(const Model& model, Stage stage, const Options& options) {
  if (stage != Stage::Scheduled && stage != Stage::Lowered)
    fail<InputError>("only the stages scheduled and lowered have functions");
  impl_ = on_deep_stack(options, [&](const Options& same) {
    return std::make_shared<Impl>(Impl{module_at(stage, model, same)});
  });
}

Lowered Lowered::from_json(std::string_view json) {
  return Lowered(
      std::make_shared<Impl>(Impl{on_deep_stack([&] { return verified_module(json); })}));
}

std::vector<FunctionInfo> Lowered::functions() const {
  return on_deep_stack([&] { return mapped(impl_->module.functions, function_info); });
}

std::string Lowered::text() const {
  return on_deep_stack([&] { return ir::to_string(impl_->module); });
}

std::string Lowered::to_json() const {
  return on_deep_stack([&] { return ir::to_json(impl_->module); });
}

Lowered Lowered::retargeted(std::string_view implementation) const {
  const int position = position_of(
      mapped(kAllAtomics, [](Atomics known) { return name_of(known); }), implementation);
  if (position < 0)
    fail<InputError>("atomics have no implementation {}; expected cpu, cuda, hip or opencl",
                     quote(implementation));
  return on_deep_stack([&] {
    ir::Module module = impl_->module;
    lower::retarget(module, kAllAtomics[position]);
    return Lowered(std::make_shared<Impl>(Impl{std::move(module)}));
  });
}

}  // namespace plait

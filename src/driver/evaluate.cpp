#include "plait/evaluate.hpp"

#include "base/deep_stack.hpp"
#include "base/support.hpp"
#include "driver/program.hpp"
#include "interpret/interpret.hpp"
#include "plait/device.hpp"

namespace plait {
namespace {

std::vector<Value> reference_outputs(const Model& model, const NamedValues& inputs,
                                     const Options& options) {
  const frontend::Source source = model.impl().kept.source().with_outputs(options.extra_outputs);
  const driver::Parameters parameters(source.signature(options.dims));
  const driver::Call call = parameters.match(inputs);
  parameters.validate(call);
  const frontend::Imported imported = [&] {
    try {
      return driver::import_for_call(source, options, parameters, call);
    } catch (const InputError&) {
      driver::import_general(source, options);  // It throws if the fault is the model's own.
      throw;
    }
  }();
  const driver::Binding binding(imported, parameters, &call);
  std::atomic<int64_t> runs = 0;
  if (options.progress) options.progress({"evaluating the reference"});
  return binding.outputs(
      interpret::evaluate(imported.graph, mapped(binding.inputs(call, runs), to_host)));
}

}  // namespace

std::vector<Value> evaluate(const Model& model, const NamedValues& inputs, const Options& given) {
  return on_deep_stack(
      given, [&](const Options& options) { return reference_outputs(model, inputs, options); });
}

}  // namespace plait

#include "plait/evaluate.hpp"

#include "base/deep_stack.hpp"
#include "base/support.hpp"
#include "driver/program/program.hpp"
#include "driver/program/tables.hpp"
#include "interpret/interpret.hpp"
#include "plait/device.hpp"

namespace plait {
namespace {

std::vector<Value> reference_outputs(const Model& model, const NamedValues& inputs,
                                     const Options& options) {
  const frontend::Source source = model.impl().kept.source().with_outputs(options.extra_outputs);
  const driver::Parameters parameters(driver::signature_for(source, options));
  NamedValues on_host = inputs;
  for (auto& [name, value] : on_host) value.arrays = mapped(value.arrays, to_host);
  const driver::Call call = parameters.match(on_host);
  parameters.validate(call);
  const frontend::Imported imported = [&] {
    try {
      return driver::import_for_call(source, options, parameters, call);
    } catch (const InputError&) {
      driver::import_general(source, options);  // It throws if the fault is the model's own.
      throw;
    }
  }();
  const driver::Variant evaluator(
      {driver::binding_tables(imported, parameters, &call), {driver::describe(imported.graph)}},
      [&](const std::vector<Array>& arrays) {
        return NkiOutcome{interpret::evaluate(imported.graph, arrays)};
      });
  if (options.progress) options.progress({"evaluating the reference"});
  runtime::Variant* const only = &evaluator.loaded();
  return driver::Runner(parameters, 1).run({&only, 1}, call).value().outputs;
}

}  // namespace

std::vector<Value> evaluate(const Model& model, const NamedValues& inputs, const Options& given) {
  return on_deep_stack(
      given, [&](const Options& options) { return reference_outputs(model, inputs, options); });
}

}  // namespace plait

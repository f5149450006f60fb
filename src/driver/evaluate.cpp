#include "plait/evaluate.hpp"

#include "base/support.hpp"
#include "driver/program.hpp"
#include "interpret/interpret.hpp"
#include "plait/device.hpp"

namespace plait {

std::vector<Value> evaluate(const Model& model, const NamedValues& inputs, const Options& options) {
  const frontend::Source source = model.impl().source.with_outputs(options.extra_outputs);
  // For its errors: an import for a call would blame the model's own faults on the inputs.
  driver::import_general(source, options);
  const driver::Parameters parameters(source.signature(options.dims));
  const driver::Call call = parameters.match(inputs);
  parameters.validate(call);
  const frontend::Imported imported = driver::import_for_call(source, options, parameters, call);
  const driver::Binding binding(imported, parameters, &call);
  std::atomic<int64_t> runs = 0;
  if (options.progress) options.progress({"evaluating the reference"});
  return binding.outputs(
      interpret::evaluate(imported.graph, mapped(binding.inputs(call, runs), to_host)));
}

}  // namespace plait

// Judging a call by a model's tables. What returns false has recorded a fault.
#pragma once

#include "runtime/abi.h"
#include "runtime/device.hpp"
#include "runtime/model/tensors.hpp"

namespace plait::runtime {

/// Whether the values are what the model declares.
bool are_valid(Tables<Interface> interface, const plait_value* inputs);
/// Whether valid ones are all on the host or on the model's GPU.
bool are_within_reach(Tables<Interface> interface, const plait_value* inputs);
/// Whether the caller's memory for the outputs, of which any may be null, could be written.
bool are_usable(Tables<Interface> interface, const plait_tensor* const* destinations);

/// The first of the terms that valid inputs break, if any. Those on a GPU are on `device`.
const Binding::Term* broken_term(Tables<Binding> binding, const plait_value* inputs,
                                 Device* device);

/// Records a failed check as the fault.
void describe_check(Tables<Code> code, const plait_call& call);

}  // namespace plait::runtime

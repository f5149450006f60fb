#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/elements.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

struct ScatterOperands {
  ir::Expr base;
  ir::Expr base_elements;
  Elements rows;
  Elements values;
  ir::Expr previous;  ///< Undefined unless the scatter yields the previous values.
};

void write_scatter(Writer& writer, const ir::Scatter& scatter, const ScatterOperands& memory);

}  // namespace plait::schedule

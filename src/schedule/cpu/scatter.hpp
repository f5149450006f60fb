#pragma once

#include "ir/operation.hpp"
#include "schedule/cpu/writer.hpp"

namespace plait::schedule {

struct ScatterMemory {
  ir::Expr base;
  ir::Expr base_elements;
  ir::Expr rows;
  ir::Expr values;
  ir::Expr previous;  ///< Undefined unless the scatter yields the previous values.
};

void write_scatter(Writer& writer, const ir::Scatter& scatter, const ScatterMemory& memory);

}  // namespace plait::schedule

#pragma once

#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

/// The loops of an assignment whose value is a guarded shortcut (ir/shortcut.hpp). Its test and its
/// plain form must not read what it stores.
void schedule_shortcut(ir::Block& block, const Assignment& assignment, const target::Cpu& cpu);

}  // namespace plait::schedule

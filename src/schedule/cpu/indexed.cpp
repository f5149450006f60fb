#include "schedule/cpu/indexed.hpp"

#include "base/error.hpp"

namespace plait::schedule {

ir::Block schedule_indexed(const ir::Operation&, const ir::Exprs&, const ir::Exprs&,
                           const target::Cpu&) {
  fail<UnsupportedError>("scatter, scan and sort have no schedule yet");
}

}  // namespace plait::schedule

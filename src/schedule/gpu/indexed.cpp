#include "schedule/gpu/indexed.hpp"

#include "base/error.hpp"

namespace plait::schedule::gpu {

ir::Block schedule_indexed(const ir::Operation&, const ir::Exprs&, const ir::Exprs&,
                           const target::Gpu& gpu) {
  fail<UnsupportedError>("{} has no schedule for a scatter, a scan or a sort", gpu.name);
}

}  // namespace plait::schedule::gpu

// Taking a compiled program elsewhere. See docs/deploy.md.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// The program with its variants, and its model but for any external data.
PLAIT_API Array to_bytes(const Program& program);
/// It compiles only if this is another build of plait, or a machine that the code does not suit.
/// The bytes hold machine code, and must be trusted. The program shares them: do not change them.
PLAIT_API Program from_bytes(const Array& bytes, const ProgressCallback& progress = {});

}  // namespace plait

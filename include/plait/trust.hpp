// Taking a graph at its word. See docs/security.md.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// Text and JSON may mark subscripts as `unchecked`, and those are checked all the same. This model
/// believes the marks: it is faster, and if one is false, a run reads or writes out of bounds.
PLAIT_API Model trusted(const Model& model);

}  // namespace plait

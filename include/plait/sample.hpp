// Made-up inputs, for trying a model or timing it without data.
#pragma once

#include "plait/plait.hpp"

namespace plait {

/// What a named size starts from, before it is changed to suit the model.
enum class Sizing : uint8_t {
  Least,    ///< 1.
  Typical,  ///< Its hint, or what a compile would guess.
};

/// `given`, and seeded values for the other inputs that the model needs. As far as can be told
/// without running it, they meet what its graph requires of sizes and indices. Whatever they still
/// lack is for a run to report.
///
/// A named size comes from a given input, or else from `options.dims`, or else is chosen.
PLAIT_API NamedValues sample_inputs(const Model& model, const NamedValues& given = {},
                                    const Options& options = {}, Sizing sizing = Sizing::Least);
/// Likewise, but from what is declared alone, since a library holds no graph.
PLAIT_API NamedValues sample_inputs(const Program& library, const NamedValues& given = {},
                                    const Options& options = {});

}  // namespace plait

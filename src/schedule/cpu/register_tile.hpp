// The inner loops of every contraction: one pass of some rows of `a` over one panel of `b`, with a
// tile of accumulators held in registers. Kernels share these functions, so each is compiled once.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ir/function.hpp"
#include "schedule/cpu/panel.hpp"
#include "target/cpu.hpp"

namespace plait::schedule {

/// One loop of a sum: its terms, and how far each moves through `a`. Through `b` they are dense.
struct DepthLoop {
  ir::Expr count;
  ir::Expr stride;
};

/// What a pass over scaled rows and columns needs. See ir/paired.hpp.
struct Pairing {
  /// Where a row has these, from its offset in `headers`.
  static constexpr int kScale = 0;
  static constexpr int kCorrection = 1;

  /// The groups of terms to pair, from the first. The rest are plain.
  ir::Expr groups;
  /// Whether it is the sum's last pass, which takes off the corrections and undoes the scaling.
  ir::Expr finishes;
  /// Of the corrections: 1, or 0 if no pass pairs these rows.
  ir::Expr share;
  ir::Expr headers;
  /// The panel's.
  ir::Expr scales;
  ir::Expr corrections;
};

struct Pass {
  ir::Expr a;  ///< Row r starts `a_rows[r]` elements from here.
  ir::Expr a_rows;
  ir::Exprs b;  ///< One panel's steps, one after another; then its parameters.
  ir::Expr c;   ///< Likewise with `c_rows`. A whole panel's width is written.
  ir::Expr c_rows;
  ir::Expr rows;                 ///< At least 1.
  std::vector<DepthLoop> depth;  ///< Outermost first. The last is a whole number of steps.
  ir::Expr accumulates;          ///< Whether to add to `c`, or else to replace it.
  ir::Expr next_b;               ///< What the next pass will read, to be prefetched meanwhile.
  ir::Expr next_bytes;           ///< Of that, for each step of this pass.
  PanelFormat format;
  /// Whether it takes only the one vector of columns at `b` and `c`, out of the panel's width.
  bool is_narrow = false;
  std::optional<Pairing> pairing;
};

class RegisterTiles {
 public:
  RegisterTiles(ir::Context& context, const target::Cpu& cpu) : context_(context), cpu_(cpu) {}

  /// If the panel is encoded, the rows are at most `target::decoding_rows`.
  ir::Expr call(const Pass& pass);
  /// A call that leaves the weights of a pass at `to`, in their decoded format.
  ir::Expr decode(const Pass& pass, ir::Expr to);
  /// Those that the calls have referred to.
  std::vector<ir::Function> functions() const;

  /// Names, with the values that the function's body refers to.
  using Params = std::vector<std::pair<const char*, ir::Expr*>>;
  /// If the function is new, the values are replaced by its parameters, and `body` is called.
  ir::Expr call(const std::string& name, const Params& params,
                const std::function<ir::Block()>& body);

 private:
  std::string name_of(const PanelFormat& format);

  ir::Context& context_;
  const target::Cpu& cpu_;
  std::map<std::string, ir::Function> functions_;
  std::vector<PanelFormat> encodings_;
};

}  // namespace plait::schedule

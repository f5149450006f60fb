#pragma once

#include "ir/operation.hpp"
#include "schedule/gpu/writer.hpp"

namespace plait::schedule::gpu {

/// A position in [outer, length, inner].
struct Place {
  ir::Expr outer;
  ir::Expr step;
  ir::Expr column;
};

/// Where a scan's tuples come from and go to. Both append to the kernel.
struct ScanEnds {
  /// May run twice for a place.
  std::function<ir::Exprs(const Place&)> read;
  /// Runs once for each place, with the fold of the tuples before it, and with its own added.
  std::function<void(const Place&, const ir::Exprs& before, const ir::Exprs& through)> write;
};

/// The lines must not be empty. Their sizes alone decide how tuples are bracketed.
void write_scan(Writer& out, const ir::Scan& scan, const ScanEnds& ends);
void write_scan(Writer& out, const ir::Scan& scan, const ir::Exprs& sources,
                const ir::Exprs& results);

}  // namespace plait::schedule::gpu

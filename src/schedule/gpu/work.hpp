// A kernel's strand in terms of memory: what each family of schedules takes.
#pragma once

#include "fuse/gpu/strands.hpp"
#include "ir/traverse.hpp"
#include "schedule/gpu/lanes.hpp"

namespace plait::schedule::gpu {

/// At each point of `axes`: the folds in order, and then the writes.
struct Work {
  ir::Exprs axes;
  ir::Exprs inner;
  std::vector<fuse::Fold> folds;
  Assignments writes;
  /// Those with an element for each point of the inner axes too.
  Assignments wide_writes;
  std::optional<ir::Product> product;
  std::optional<fuse::AttentionProducts> attention;

  /// If defined, the first of `axes`. Each of its values folds only the next `part_span`
  /// row-major positions of the inner axes.
  ir::Expr part;
  ir::Expr part_span;
  static constexpr int kGranule = 64;

  bool has_passes() const { return folds.size() > 1 || !wide_writes.empty(); }
  /// The positions of the inner axes that are folded, at most, for one point.
  ir::Expr span() const { return part.defined() ? part_span : volume(inner); }
  /// The first of them.
  ir::Expr start() const { return part.defined() ? part * span() : ir::Expr(0); }
  /// The writes, given the one fold's results.
  Assignments finished(const ir::Exprs& results) const;
};

/// Gives some axes the values that they have at a row-major position.
ir::Substitution point_at(const ir::Exprs& axes, ir::Expr position);
ir::Substitution operator+(ir::Substitution a, const ir::Substitution& b);
ir::Exprs placed(const ir::Exprs& exprs, const ir::Substitution& point);
Assignments placed(const Assignments& assignments, const ir::Substitution& point);

/// Work with one fold, as two kernels: one that folds each of about `parts` parts, by `schedule`,
/// and one that folds their results, in order. With one part, it is just the first. A part's span
/// is a multiple of `granule`.
void in_parts(Writer& out, const Work& work, ir::Expr parts,
              const std::function<void(const Work&)>& schedule, int granule = Work::kGranule);

/// The parts that give every unit `per_unit` groups, if each part is `groups` of them and folds at
/// least `least` positions.
ir::Expr parts_to_fill(const Writer& out, const Work& work, ir::Expr groups, int per_unit,
                       int least);

// Each family appends host code.

/// Without folds.
void schedule_map(Writer& out, const Work& work);
/// Each with a `product`. They have the same types, rows and depth.
void schedule_products(Writer& out, const std::vector<Work>& works);
/// With `attention`.
void schedule_attention(Writer& out, const Work& work);
/// With any folds.
void schedule_reduction(Writer& out, const Work& work);
/// With one fold of up to a few thousand positions, which is not split.
void schedule_merge(Writer& out, const Work& work);
/// Teams of threads go along the inner axes.
void schedule_rows(Writer& out, const Work& work);

}  // namespace plait::schedule::gpu

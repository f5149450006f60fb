// A shortcut is a faster way to compute a sum, which is right only for some data. It is a tensor's
// whole formula, in three parts: a fast form, a cheap test that this is safe, and the plain form.
//
// An element is the plain form wherever its test fails. Elsewhere it may be either, so a schedule
// can take the plain form for a few neighbours at once. That is meant to be rare: costs and layouts
// heed only the fast form, and the plain one is evaluated only where it is needed.
#pragma once

#include <optional>

#include "ir/expr.hpp"

namespace plait::ir {

struct Shortcut {
  Expr test;
  Expr fast;
  /// The one place where a reduction stays inside another formula.
  Expr plain;
};

inline Expr guarded(const Shortcut& shortcut) {
  return apply(Op::Guarded, {shortcut.test, shortcut.fast, shortcut.plain});
}

inline std::optional<Shortcut> shortcut_of(Expr body) {
  if (body.op() != Op::Guarded) return std::nullopt;
  return Shortcut{body.arg(0), body.arg(1), body.arg(2)};
}

/// What a formula evaluates, unless a test fails.
inline Expr usual_form(Expr body) { return body.op() == Op::Guarded ? body.arg(1) : body; }

/// The runtime's function to which a kernel reports (terms, those that took the plain form).
inline constexpr const char* kTally = "plait_rt_worker_tally";

}  // namespace plait::ir

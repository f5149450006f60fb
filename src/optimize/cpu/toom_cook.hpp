// Toom and Cook's way to slide a filter of three taps along one axis: evaluate both sides as
// polynomials at some points, multiply the values, and interpolate.
#pragma once

#include <functional>
#include <vector>

#include "ir/expr.hpp"

namespace plait::optimize {

using Matrix = std::vector<std::vector<double>>;

/// The results are `output * ((weights * taps) . (input * pixels))`, where `.` is element by
/// element.
struct Scheme {
  static constexpr int kTaps = 3;

  Matrix input, weights, output;

  int results() const { return static_cast<int>(output.size()); }
  int points() const { return static_cast<int>(input.size()); }
};

/// The scheme that evaluates at these points, and at infinity.
Scheme scheme_at(const std::vector<double>& points);

/// Row `row` of the matrix, times the vector that `element` gives. It is piecewise in the row, so
/// each row gets a loop of its own, without the zeros.
ir::Expr times(const Matrix& matrix, ir::Expr row, const std::function<ir::Expr(int)>& element);

}  // namespace plait::optimize

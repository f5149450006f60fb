#include "optimize/cpu/toom_cook.hpp"

#include <cmath>

#include "base/support.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// The coefficients of the product of `x - root` over the roots, the constant first.
std::vector<double> with_roots(const std::vector<double>& roots) {
  std::vector<double> product{1};
  for (const double root : roots) {
    product.insert(product.begin(), 0);
    for (size_t i = 0; i + 1 < product.size(); ++i) product[i] -= root * product[i + 1];
  }
  return product;
}

}  // namespace

Scheme scheme_at(const std::vector<double>& points) {
  Scheme scheme{.output = Matrix(points.size() + 2 - Scheme::kTaps)};
  for (const double point : points) {
    const auto others = filtered(points, [&](double other) { return other != point; });
    double divisor = 1;
    for (const double other : others) divisor *= point - other;
    scheme.input.push_back(with_roots(others));
    scheme.weights.push_back({1 / divisor, point / divisor, point * point / divisor});
    for (int i = 0; i < scheme.results(); ++i) scheme.output[i].push_back(std::pow(point, i));
  }
  scheme.input.push_back(with_roots(points));
  scheme.weights.push_back({0, 0, 1});
  scheme.output.back().push_back(1);
  return scheme;
}

Expr times(const Matrix& matrix, Expr row, const std::function<Expr(int)>& element) {
  Expr result;
  for (int i = static_cast<int>(matrix.size()) - 1; i >= 0; --i) {
    std::vector<int> terms;
    for (int j = 0; j < std::ssize(matrix[i]); ++j) {
      // A factor of 1 comes first, where it saves a multiplication.
      if (matrix[i][j] != 0) terms.insert(matrix[i][j] == 1 ? terms.begin() : terms.end(), j);
    }
    Expr total = element(terms[0]) * matrix[i][terms[0]];
    for (const int j : std::span(terms).subspan(1)) total = fma(element(j), matrix[i][j], total);
    result = result.defined() ? select(row <= i, total, result) : total;
  }
  return result;
}

}  // namespace plait::optimize

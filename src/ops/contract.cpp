// Sums of products. Each is a tensor whose whole formula is `sum(k, a(...) * b(...))`, which is how
// the scheduler knows a contraction.
#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::ops {
namespace {

/// A letter's code; or, for the axes under an ellipsis, -1 for the last, -2 before it and so on.
using Labels = std::vector<int>;

struct Term {
  Tensor tensor;
  Labels labels;
};

constexpr std::string_view kEllipsis = "...";

Labels parse_term(std::string_view text, int ellipsis_axes) {
  Labels labels;
  bool seen_ellipsis = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else if (!seen_ellipsis && text.substr(at).starts_with(kEllipsis)) {
      for (int label = -ellipsis_axes; label < 0; ++label) labels.push_back(label);
      seen_ellipsis = true;
      at += kEllipsis.size() - 1;
    } else {
      fail<ModelError>("the term {} must be made of letters and at most one ellipsis", quote(text));
    }
  }
  return labels;
}

std::vector<Term> parse_operands(std::string_view text, const Tensors& operands) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(operands)) {
    fail<ModelError>("{} must have one term for each of the {} operands", quote(text),
                     operands.size());
  }
  std::vector<Term> terms;
  for (const Tensor x : operands) {
    const std::string_view term = text.substr(0, text.find(','));
    text.remove_prefix(std::min(term.size() + 1, text.size()));
    const auto letters = static_cast<int>(parse_term(term, 0).size());
    terms.push_back({x, parse_term(term, x.rank() - letters)});
    if (std::ssize(terms.back().labels) != x.rank()) {
      fail<ModelError>("the term {} must name each axis of {}", quote(term), describe(x));
    }
  }
  return terms;
}

Labels labels_in(const std::vector<Term>& terms) {
  Labels labels;
  for (const Term& term : terms) append(labels, term.labels);
  return labels;
}

/// Without an arrow, the result has the ellipsis and then the letters that are used once, in order.
Labels result_labels(std::string_view arrow_and_term, const Labels& used) {
  Labels distinct;
  for (const int label : used) add_unique(distinct, label);
  std::ranges::sort(distinct);
  if (arrow_and_term.empty()) {
    return filtered(distinct,
                    [&](int label) { return label < 0 || std::ranges::count(used, label) == 1; });
  }
  const std::string_view term = arrow_and_term.substr(2);
  Labels labels = parse_term(term, distinct.empty() ? 0 : -distinct[0]);
  for (const int label : labels) {
    if (contains(used, label) && std::ranges::count(labels, label) == 1) continue;
    fail<ModelError>("each letter of the result {} must appear once in it, and in an operand",
                     quote(term));
  }
  return labels;
}

std::map<int, Expr> sizes_of_labels(const std::vector<Term>& terms) {
  std::map<int, Expr> sizes;
  for (const auto& [x, labels] : terms) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      const Expr size = simplify(x.dim(axis));
      Expr& common = sizes.emplace(labels[axis], size).first->second;
      if (labels[axis] < 0 || size.integer() == 1 || common.integer() == 1) {
        common = broadcast_shapes(x.context(), {common}, {size})[0];
      } else {
        common = require_equal(x.context(), common, size,
                               fmt::format("'{:c}' must have one size, and {} differs on axis {}",
                                           labels[axis], describe(x), axis));
      }
    }
  }
  return sizes;
}

/// The product of the terms, summed over the labels that are not kept.
Term contract(const std::vector<Term>& terms, const Labels& kept) {
  Context& context = terms[0].tensor.context();
  const std::map<int, Expr> sizes = sizes_of_labels(terms);
  const auto shape_for = [&](const Labels& labels) {
    return mapped(labels, [&](int label) { return simplify(sizes.at(label)); });
  };
  Labels all = kept;
  for (const int label : labels_in(terms)) add_unique(all, label);
  const auto product_at = [&](const Exprs& position) {
    Expr product;
    for (const auto& [x, labels] : terms) {
      const Exprs at = mapped(labels, [&](int label) { return position[position_of(all, label)]; });
      const Expr factor = x(broadcast_indices(x.shape(), shape_for(labels), at));
      product = product.defined() ? product * factor : factor;
    }
    return product;
  };
  const Shape summed = drop(shape_for(all), kept.size());
  const Tensor result = compute(context, shape_for(kept), [&](const Exprs& i) {
    if (summed.empty()) return product_at(i);
    return sum(context, summed, [&](const Exprs& k) { return product_at(joined(i, k)); });
  });
  return {result, kept};
}

}  // namespace

Tensor matmul(Tensor a, Tensor b) {
  require_type(a, Elements::Number);
  require_same_type({a, b});
  require_min_rank(a, 1, "each operand");
  require_min_rank(b, 1, "each operand");
  if (a.rank() == 1) return squeeze(matmul(expand_dims(a, {0}), b), {b.rank() == 1 ? -1 : -2});
  if (b.rank() == 1) return squeeze(matmul(a, expand_dims(b, {1})), {-1});

  Context& context = a.context();
  const Expr depth =
      require_equal(context, a.dim(a.rank() - 1), b.dim(b.rank() - 2),
                    fmt::format("the inner sizes must be equal, but the operands are {} and {}",
                                describe(a), describe(b)));
  const Shape a_batch = take(a.shape(), a.rank() - 2);
  const Shape b_batch = take(b.shape(), b.rank() - 2);
  const Shape batch = broadcast_shapes(context, a_batch, b_batch);
  const Shape shape = joined(batch, {a.dim(a.rank() - 2), b.shape().back()});
  return compute(context, shape, [&](const Exprs& i) {
    const Exprs n = take(i, batch.size());
    const Expr row = i[batch.size()];
    return sum(context, {depth}, [&](const Exprs& k) {
      return a(joined(broadcast_indices(a_batch, batch, n), {row, k[0]})) *
             b(joined(broadcast_indices(b_batch, batch, n), {k[0], i.back()}));
    });
  });
}

Tensor einsum(std::string_view equation, const Tensors& operands) {
  require_type(operands[0], Elements::Number);
  require_same_type(operands);
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  std::vector<Term> terms = parse_operands(text.substr(0, arrow), operands);
  const Labels result = result_labels(text.substr(arrow), labels_in(terms));

  // Two at a time from the left, keeping the labels that are still to be used.
  while (terms.size() > 2) {
    const std::vector<Term> pair(terms.begin(), terms.begin() + 2);
    terms.erase(terms.begin(), terms.begin() + 2);
    Labels kept;
    for (const int label : labels_in(pair)) {
      if (contains(result, label) || contains(labels_in(terms), label)) add_unique(kept, label);
    }
    terms.insert(terms.begin(), contract(pair, kept));
  }
  return contract(terms, result).tensor;
}

}  // namespace plait::ops

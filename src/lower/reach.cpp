// How far from 0 a kernel's indices can get.
//
// Each index is bounded by a sum of products of the magnitudes of host values. Taking the largest
// coefficient of each product then bounds them all at once, in as many terms as there are different
// products: a few, however long the kernel. Every bound is at least 1, so that it also covers the
// partial results of a sum or a product. The host evaluates the total in f64, which cannot
// overflow.
#include "lower/reach.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/device_function.hpp"
#include "ir/traverse.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// The exponent of each factor, by its number.
using Product = std::map<int, int>;
/// The coefficient of each product.
using Bound = std::map<Product, double>;

Bound constant(double value) { return {{Product(), std::max(std::abs(value), 1.0)}}; }

Bound sum(Bound a, const Bound& b) {
  for (const auto& [product, coefficient] : b) a[product] += coefficient;
  return a;
}

void cover(Bound& bound, const Bound& other) {
  for (const auto& [product, coefficient] : other)
    bound[product] = std::max(bound[product], coefficient);
}

Bound times(const Bound& a, const Bound& b) {
  Bound result;
  for (const auto& [left, x] : a) {
    for (const auto& [right, y] : b) {
      Product product = left;
      for (const auto& [factor, exponent] : right) {
        product[factor] += exponent;
        if (product[factor] == 0) product.erase(factor);
      }
      result[product] += x * y;
    }
  }
  return result;
}

class Reach {
 public:
  Reach(const Function& kernel, const Launch& launch) : unbounded_(kernel) {
    for (size_t i = 0; i < kernel.params.size(); ++i) {
      if (kernel.params[i].type().is_index()) define_on_host(kernel.params[i], launch.args[i]);
    }
    walk(kernel.body, [&](const Stmt& stmt) {
      const Expr var = definition_of(stmt);
      const auto* loop = std::get_if<For>(&stmt);
      // The counter has to be known first, since `proceed` may use it.
      if (loop != nullptr && loop->kind == For::Kind::Thread) {
        define(var, power_of(launch.extents.front(), 1));
      } else if (loop != nullptr) {
        define_between(var, loop->begin, loop->end);
      }
      visit(uses_of(stmt));
      if (const auto* let = std::get_if<Let>(&stmt)) define(*let);
    });
  }

  Expr expr() const {
    const auto magnitude = [&](int factor) {
      return max(abs(cast(DType::F64, factors_[factor])), 1.0);
    };
    Expr total = -0.0;
    for (const auto& [product, coefficient] : total_) {
      Expr term = coefficient;
      for (const auto& [factor, exponent] : product) {
        for (int i = 0; i < std::abs(exponent); ++i)
          term = exponent > 0 ? term * magnitude(factor) : term / magnitude(factor);
      }
      total = total + term;
    }
    return cast(kIndex, total + 1.0);
  }

 private:
  bool needs_bound(Expr e) const { return e.type().is_index() && !unbounded_.contains(e); }
  Bound of(Expr e) const { return e.is_literal() ? constant(e.real()) : bounds_.at(e); }

  /// The same value as the host has it; undefined if it has none.
  Expr on_host(Expr e) const {
    if (e.is_literal()) return e;
    const auto found = host_.find(e);
    return found != host_.end() ? found->second : Expr();
  }

  Bound power_of(Expr host_value, int exponent) {
    if (host_value.is_literal())
      return {{Product(), std::pow(std::max(std::abs(host_value.real()), 1.0), exponent)}};
    add_unique(factors_, host_value);
    return {{Product{{position_of(factors_, host_value), exponent}}, 1}};
  }

  void define(Expr e, const Bound& bound) {
    cover(total_, bound);
    bounds_[e] = bound;
  }

  void define_on_host(Expr e, Expr host_value) {
    host_[e] = host_value;
    define(e, power_of(host_value, 1));
  }

  void define_between(Expr var, Expr begin, Expr end) {
    if (!needs_bound(var)) return;
    visit({begin, end});
    Bound bound = of(begin);
    cover(bound, of(end));
    define(var, bound);
  }

  void define(const Let& let) {
    if (!needs_bound(let.var)) return;
    if (let.is_mutable) return define_between(let.var, let.var.node().begin, let.var.node().end);
    define(let.var, of(let.value));
    if (const Expr value = on_host(let.value); value.defined()) host_[let.var] = value;
  }

  void visit(const Exprs& roots) {
    for (const Expr e : subexpressions(roots)) {
      if (e.op() == Op::Var || bounds_.contains(e) || unbounded_.contains(e)) continue;
      const Exprs args = mapped(e.args(), [&](Expr arg) { return on_host(arg); });
      const bool is_known = !e.node().reads && std::ranges::all_of(args, &Expr::defined) &&
                            (e.type().is_index() || e.type().is_bool());
      if (is_known) host_[e] = with_args(e, args);
      if (needs_bound(e)) define(e, bound_of(e));
    }
  }

  Bound bound_of(Expr e) {
    if (e.op() == Op::Add || e.op() == Op::Mul) {
      Bound bound = of(e.arg(0));
      for (const Expr arg : std::span(e.args()).subspan(1))
        bound = e.op() == Op::Add ? sum(bound, of(arg)) : times(bound, of(arg));
      return bound;
    }
    if (const Expr value = on_host(e); value.defined()) return power_of(value, 1);
    switch (e.op()) {
      case Op::FloorDiv: {
        const Expr divisor = on_host(e.arg(1));
        if (!divisor.defined()) return of(e.arg(0));
        return sum(times(of(e.arg(0)), power_of(divisor, -1)), constant(1));
      }
      case Op::FloorMod:
      case Op::Checked: return of(e.arg(1));
      case Op::Cast: return constant(std::max(-range_of(e).low, range_of(e).high));
      default: return of_choice(e);
    }
  }

  /// Of a Min, a Max or a Select.
  Bound of_choice(Expr e) const {
    constexpr int64_t kSmall = 1 << 12;
    if (const auto [low, high] = range_of(e); low >= -kSmall && high <= kSmall)
      return constant(std::max(-low, high));
    Bound bound;
    for (const Expr arg : std::span(e.args()).last(2)) cover(bound, of(arg));
    return bound;
  }

  UnboundedIndices unbounded_;
  std::unordered_map<Expr, Bound> bounds_;
  std::unordered_map<Expr, Expr> host_;
  /// Each stands for the larger of 1 and the magnitude of a host value.
  Exprs factors_;
  Bound total_;
};

void bound_reaches(Block& block, const Module& module) {
  for (Stmt& stmt : block) {
    for (Block* inner : blocks_of(stmt)) bound_reaches(*inner, module);
    auto* launch = std::get_if<Launch>(&stmt);
    if (launch == nullptr) continue;
    const auto kernel = std::ranges::find(module.functions, launch->function, &Function::name);
    launch->reach = Reach(*kernel, *launch).expr();
  }
}

}  // namespace

void bound_reaches(Module& module) { bound_reaches(module.functions.front().body, module); }

}  // namespace plait::lower

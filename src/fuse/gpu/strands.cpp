#include "fuse/gpu/strands.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "fuse/gpu/structure.hpp"
#include "ir/algebra.hpp"
#include "ir/expr_printer.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"

namespace plait::fuse {

using namespace ir;

namespace {

std::string heading_of(const Strand& strand, ExprPrinter& print) {
  const auto tiled = [&](const char* kind, const Exprs& batch, const Exprs& rows,
                         const Exprs& columns) {
    const std::string loops = batch.empty() ? "" : fmt::format("batch [{}], ", print.axes(batch));
    const std::string down = print.axes(rows);
    return fmt::format("{} over {}rows [{}], columns [{}]", kind, loops, down, print.axes(columns));
  };
  if (const auto& p = strand.product)
    return tiled("a tiled product", p->batch, p->rows, p->columns);
  if (const auto& a = strand.attention)
    return tiled("an online softmax", a->batch, a->queries.side, a->values.side);
  return fmt::format("a {} over [{}]", strand.nest.folds.empty() ? "map" : "reduction",
                     print.axes(strand.nest.axes));
}

std::string strand_text(const Strand& strand) {
  ExprPrinter print;
  std::string text = fmt::format("  as {}\n", heading_of(strand, print));
  const std::string inner = print.axes(strand.nest.inner);
  for (const auto& [reduction, results] : strand.nest.folds) {
    const std::optional<Op> op = reduction.simple_op();
    const std::string names = print(results);
    text += fmt::format("    {} = {}({}, {})\n", names,
                        !op              ? "fold"
                        : *op == Op::Add ? "sum"
                                         : info(*op).name,
                        inner, print(reduction.values));
  }
  for (const Write& write : strand.nest.writes) {
    const std::string place = print(write.indices);
    text += fmt::format("    {}{}[{}] = {}\n", write.is_wide ? "for " + inner + ": " : "",
                        name_of(write.tensor), place, print(write.value));
  }
  return text;
}

/// Each value is made of what is in memory, the loops around it, and the folds before it.
void verify_nest(const Nest& nest, const Kernel& kernel) {
  Exprs unfolded;
  for (const Fold& fold : nest.folds) append(unfolded, fold.results);
  const auto verify_value = [&](Expr value, bool is_inside) {
    for (Expr read : reads_in(value)) {
      ensure(!kernel.computes(tensor_of(read)), "the loops of {} read their own stage {}",
             name_of(kernel.root()), name_of(tensor_of(read)));
    }
    for (Expr var : free_vars(value)) {
      const bool has_loop = contains(nest.axes, var) || (is_inside && contains(nest.inner, var));
      ensure(is_var(var, VarKind::Axis) ? has_loop : !contains(unfolded, var),
             "the loops of {} use {} where it has no value", name_of(kernel.root()), var.name());
    }
  };
  for (const Fold& fold : nest.folds) {
    for (Expr value : fold.reduction.values) verify_value(value, true);
    std::erase_if(unfolded, [&](Expr result) { return contains(fold.results, result); });
  }
  for (const Write& write : nest.writes) {
    verify_value(write.value, write.is_wide);
    for (Expr index : write.indices) verify_value(index, write.is_wide);
    const Expr points = volume(nest.axes) * (write.is_wide ? volume(nest.inner) : Expr(1));
    ensure(!proves(ne(points, product(write.tensor.shape()))),
           "{} has not one element for each point of its loops", name_of(write.tensor));
  }
}

}  // namespace

std::optional<Strand> strand_of(const Stages& stages, const target::Gpu& gpu) {
  std::optional<Nest> nest = nest_of(stages);
  if (!nest) return std::nullopt;
  Strand strand{std::move(*nest)};
  if (strand.nest.folds.empty() || strand.nest.has_passes()) return strand;
  const Reduction& fold = strand.nest.folds[0].reduction;
  if (strand.nest.is_attention) {
    strand.attention = match_products(fold, strand.nest.axes, gpu);
  } else {
    strand.product = match_product(fold, strand.nest.axes);
  }
  return strand;
}

std::string Strands::text(const Kernel& /*kernel*/) const { return join(all, "", strand_text); }

std::string Strands::why_untiled(const Kernel& /*kernel*/, Tensor product) const {
  if (all.front().product || all.front().attention) return "";
  const std::string reason = why_no_product(reduction_of(product.body()), product.axes());
  return reason.empty() ? "it takes the loops of what it is fused with" : reason;
}

void Strands::verify(const Kernel& kernel) const {
  Tensors written;
  for (const auto& [nest, product, attention] : all) {
    ensure(nest.is_attention == attention.has_value() && (all.size() == 1 || product),
           "the loops of {} have no schedule", name_of(kernel.root()));
    verify_nest(nest, kernel);
    for (const Write& write : nest.writes) written.push_back(write.tensor);
  }
  for (const Stage& stage : kernel.stages) {
    const auto writes = std::ranges::count(written, stage.tensor);
    ensure(writes == (stage.is_result ? 1 : 0), "{} is written {} times", name_of(stage.tensor),
           writes);
  }
}

}  // namespace plait::fuse

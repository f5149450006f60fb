// Inlining goes from the outputs backwards, so that by a tensor's turn every place that will
// evaluate it is known. What stays a tensor may yet become a tile-sized temporary, in fusion.
#include <algorithm>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/contraction.hpp"
#include "ir/operation.hpp"
#include "ir/ranges.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "optimize/optimize.hpp"
#include "optimize/rewrite.hpp"

namespace plait::optimize {

using namespace ir;

namespace {

/// Operations that take no longer than storing a value and loading it again.
constexpr int kCheap = 4;
/// Formulas stop growing here, to bound registers and compile time.
constexpr size_t kLargestFormula = 300;
/// And at so many reads that each wait for the one before. Apart, neighbours' waits overlap.
constexpr int kLongestChase = 7;

/// A tensor that stays, with all that has been inlined into it so far.
struct Host {
  Tensor tensor;
  Expr body;
  std::vector<int> origins;
};

struct Site {
  Host* host;
  Expr read;
};

bool is_free(Expr body) { return body.is_literal() || is_view(body); }

bool is_contraction(Tensor tensor, Expr body) {
  return std::ranges::any_of(tensor.axes(), [&](Expr axis) {
    return match_contraction(body, tensor.axes(), axis).has_value();
  });
}

bool is_piecewise(Expr body) {
  return std::ranges::any_of(find_all(body, Op::Select),
                             [](Expr choice) { return !choice.arg(0).node().reads; });
}

/// Through such a read, a loop could no longer be cut at the pieces of a formula.
bool divides(Expr read) { return !find_all(read, Op::FloorMod).empty(); }

/// The longest chain of reads, each at a subscript that comes from the last. `read` counts as
/// `length` of them.
int chase_in(Expr body, Expr read = {}, int length = 1) {
  std::unordered_map<Expr, int> lengths;
  for (Expr e : subexpressions({body})) {
    int longest = 0;
    for (Expr arg : e.args()) longest = std::max(longest, lengths[arg]);
    lengths[e] = longest + (e == read ? length : e.op() == Op::Read ? 1 : 0);
  }
  return lengths[body];
}

/// Whether a site evaluates elements more than once.
bool repeats(const Site& site) {
  const Exprs loops = loop_axes(site.host->tensor);
  const Exprs indices = indices_of(site.read);
  // A piece of a Pad or a Concat covers only part of its host, and is given loops of its own.
  const bool is_piece =
      !guard_of(site.read).is_true() && indices.size() == loops.size() &&
      std::ranges::all_of(indices, [&](Expr index) {
        return std::ranges::any_of(loops, [&](Expr axis) { return is_uniform(index - axis); });
      });
  return !is_piece && hinted(volume(loops)) > hinted(product(tensor_of(site.read).shape()));
}

/// Whether a view, such as a reflecting pad, would leave the windows of a reduction without fixed
/// strides. Each window would then have to be gathered apart.
bool bends_windows(const Site& site) {
  const Host& host = *site.host;
  if (host.body.op() != Op::Reduce || !repeats(site)) return false;
  const auto bends = [&](Expr read) {
    return std::ranges::any_of(subexpressions(indices_of(read)), [&](Expr e) {
      return e.type().is_index() && e.op() != Op::Add && e.op() != Op::Mul && !e.node().reads &&
             depends_on_any(e, host.tensor.axes()) &&
             depends_on_any(e, reduction_of(host.body).axes);
    });
  };
  return !bends(site.read) && std::ranges::any_of(reads_in(expand_read(site.read)), bends);
}

/// The operands that are as large as the tensor itself, once for each way that they are read.
std::vector<Tensor> large_operands(Tensor tensor) {
  const int64_t size = hinted(product(tensor.shape()));
  return filtered(mapped(reads_in(usual_form(tensor.body())), tensor_of),
                  [&](Tensor operand) { return hinted(product(operand.shape())) >= size; });
}

/// The maps that only a chain of single uses separates from a reduction. They cost nothing where
/// they are, as its epilogue.
std::unordered_set<Tensor> epilogues_among(const std::vector<Tensor>& tensors) {
  std::unordered_map<Tensor, int> readers;
  for (Tensor tensor : tensors) {
    for (Tensor operand : tensor.operands()) ++readers[operand];
  }
  std::unordered_set<Tensor> epilogues;
  const auto leads_here = [&](Tensor operand) {
    return readers[operand] == 1 && (is_reduction(operand) || epilogues.contains(operand));
  };
  for (Tensor tensor : tensors) {
    if (tensor.kind() == TensorKind::Compute &&
        std::ranges::any_of(large_operands(tensor), leads_here))
      epilogues.insert(tensor);
  }
  return epilogues;
}

/// Whether evaluating `tensor` afresh moves no more bytes than reading it back would, and is quick.
bool is_cheap_to_repeat(Tensor tensor) {
  return large_operands(tensor).size() <= 1 && cost_of(tensor.body()) <= kCheap;
}

/// A mask that only compares indices, with few elements to read for them, becomes loop bounds.
bool is_range(Tensor tensor) {
  return tensor.dtype() == DType::Bool && large_operands(tensor).empty() &&
         std::ranges::all_of(conjuncts(tensor.body()),
                             [](Expr condition) { return slack_of(condition).defined(); });
}

bool should_inline(Tensor tensor, const std::vector<Site>& sites, bool is_epilogue, Pads pads) {
  const Expr body = tensor.body();
  if (body.op() == Op::Reduce || shortcut_of(body) || !find_all(body, Op::Checked).empty())
    return false;
  if (is_free(body)) return std::ranges::none_of(sites, bends_windows);

  const bool reads_nothing =
      (tensor.operands().empty() && cost_of(body) <= kCheap) || is_range(tensor);
  const size_t size = subexpressions({body}).size();
  const int chase = chase_in(body);
  for (const Site& site : sites) {
    const Host& host = *site.host;
    if (is_contraction(host.tensor, host.body)) return false;
    if (subexpressions({host.body}).size() + size > kLargestFormula) return false;
    if (reads_nothing) continue;
    if (chase > 1 && chase_in(host.body, site.read, chase) > kLongestChase) return false;
    if (pads == Pads::Kept && host.body == site.read && !guard_of(site.read).is_true())
      return false;
    if (is_piecewise(body) && divides(site.read)) return false;
    if (repeats(site) || (tensor.is_constant() && !host.tensor.is_constant())) return false;
  }
  return sites.size() == 1 || reads_nothing || (!is_epilogue && is_cheap_to_repeat(tensor));
}

class Inliner {
 public:
  Inliner(const Graph& graph, Pads pads) : pads_(pads) {
    const Tensors exposed = exposed_tensors(graph);
    const std::vector<Tensor> tensors = graph.tensors();
    epilogues_ = epilogues_among(tensors);
    for (Tensor tensor : std::views::reverse(tensors)) {
      if (tensor.kind() == TensorKind::Compute) visit(tensor, contains(exposed, tensor));
    }
  }

  /// The graph of the tensors that stay. Each is rebuilt here, since the formulas gathered so far
  /// still read the original tensors.
  Graph result(const Graph& graph) const {
    return replace_tensors(graph, [&](Tensor tensor, const Replacement& replacement) {
      const auto host = hosts_.find(tensor);
      if (host == hosts_.end()) return Tensor();
      const Expr body = redirect_reads(host->second.body, replacement);
      Label label = tensor.label();
      label.origins = host->second.origins;
      std::ranges::sort(label.origins);
      return define_over(*graph.context, tensor.axes(), body, label);
    });
  }

 private:
  void visit(Tensor tensor, bool is_exposed) {
    std::vector<Site> sites;
    for (Host* host : readers_[tensor]) {
      for (Expr read : reads_in(host->body)) {
        if (tensor_of(read) == tensor) sites.push_back({host, read});
      }
    }
    if (sites.empty() && !is_exposed) return;
    const bool inlines = (!is_exposed || is_free(tensor.body())) &&
                         should_inline(tensor, sites, epilogues_.contains(tensor), pads_);
    if (inlines) {
      for (Host* host : readers_[tensor]) inline_into(*host, tensor);
    }
    if (is_exposed || !inlines) {
      Host& host = hosts_[tensor] = {tensor, tensor.body(), tensor.label().origins};
      note_reader(host, tensor);
    }
  }

  void inline_into(Host& host, Tensor tensor) {
    host.body = rewrite(host.body, [&](Expr e) {
      return e.op() == Op::Read && tensor_of(e) == tensor ? expand_read(e) : e;
    });
    for (int origin : tensor.label().origins) add_unique(host.origins, origin);
    note_reader(host, tensor);
  }

  void note_reader(Host& host, Tensor formula) {
    for (Tensor operand : formula.operands()) add_unique(readers_[operand], &host);
  }

  Pads pads_;
  std::unordered_set<Tensor> epilogues_;
  std::unordered_map<Tensor, Host> hosts_;
  std::unordered_map<Tensor, std::vector<Host*>> readers_;
};

}  // namespace

Graph inline_maps(const Graph& graph, Pads pads) { return Inliner(graph, pads).result(graph); }

}  // namespace plait::optimize

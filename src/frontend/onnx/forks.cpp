#include "frontend/onnx/forks.hpp"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "frontend/onnx/control.hpp"
#include "frontend/onnx/override.hpp"
#include "frontend/onnx/tidy.hpp"
#include "ops/ops.hpp"

namespace plait::onnx {
namespace {

using Form = Datum::Form;
using Names = std::vector<std::string_view>;

/// Each fork inside another doubles the nodes that are imported.
constexpr size_t kMostNested = 4;

/// The branch must be made again, and hold the nodes before this position.
struct Longer : std::exception {
  explicit Longer(size_t end) : end(end) {}
  size_t end;
};

/// What the nodes after a branch may build their structure on.
struct Structure {
  Form form;
  int rank = 0;                   ///< -1 if it is open.
  std::optional<Exprs> elements;  ///< Of a small tensor of integers, such as a shape.

  bool is_tensor() const { return form == Form::Tensor; }
  bool has_rank_of(const Structure& other) const {
    return form == other.form && rank == other.rank;
  }
  bool agrees_with(const Structure& other) const {
    return has_rank_of(other) && (!elements || !other.elements || elements == other.elements);
  }
};

Datum with_open_rank(const Datum& datum) {
  if (datum.form != Form::Tensor) return datum;
  const Tensor x = datum.tensor;
  Datum packed(pack(x.context(), ops::Sequence{x.dtype(), {x}}, ops::shape_of(x)));
  packed.sequence.common.clear();
  packed.has_open_rank = true;
  return packed;
}

/// What has one value both ways is still a constant after the branch.
Datum with_constant_kept(const Datum& result, const Structure& shared) {
  if (!shared.elements || !std::ranges::all_of(*shared.elements, &Expr::is_literal)) return result;
  const Tensor x = result.tensor;
  if (!std::ranges::all_of(x.shape(), &Expr::is_literal)) return result;
  const Ints shape = mapped(x.shape(), [](Expr size) { return size.bits(); });
  return Datum(ops::from_elements(x.context(), x.dtype(), shape, *shared.elements));
}

class Forks {
 public:
  Forks(Environment& environment, const GraphProto& graph, Frame& frame,
        const std::function<void(const NodeProto&)>& import)
      : environment_(environment),
        assumptions_(environment.assumptions),
        graph_(graph),
        frame_(frame),
        import_(import),
        order_(mapped(graph.nodes, [](const NodeProto& node) { return &node; })) {}

  void import_range(size_t begin, size_t end) {
    while (begin < end) begin = import_from(begin, end);
  }

 private:
  /// Imports some nodes before `end`, and returns the position of the next.
  size_t import_from(size_t at, size_t end) {
    const NodeProto* node = order_[at];
    try {
      import_one(*node, assumptions_.ways.size() < kMostNested);
      return at + 1;
    } catch (const Fork& fork) {
      if (depth_ == 0 && postponed_.insert(node).second) {
        postpone(at);
        return at;
      }
      try {
        return import_both_ways(fork.condition, at, end);
      } catch (const UnsupportedError&) {
        import_one(*node, false);
        return at + 1;
      }
    }
  }

  void import_one(const NodeProto& node, bool may_fork) {
    const Override<bool> allowed(assumptions_.may_fork, may_fork);
    import_(node);
  }

  /// Moves a node, and those that depend on it, behind the others, which then stay out of its
  /// branch.
  void postpone(size_t at) {
    std::unordered_set<std::string_view> made;
    std::vector<const NodeProto*> later;
    auto next = order_.begin() + static_cast<std::ptrdiff_t>(at);
    for (const NodeProto* node : std::vector(next, order_.end())) {
      const auto is_made = [&](std::string_view name) { return made.contains(name); };
      if (later.empty() || std::ranges::any_of(names_read_by(*node), is_made)) {
        made.insert(node->outputs.begin(), node->outputs.end());
        later.push_back(node);
      } else {
        *next++ = node;
      }
    }
    std::ranges::copy(later, next);
    for (size_t n = 0; n < order_.size(); ++n) {
      for (const std::string_view name : names_read_by(*order_[n])) read_until_[name] = n + 1;
    }
  }

  size_t import_both_ways(Expr condition, size_t at, size_t limit) {
    size_t& end = ends_[order_[at]];
    end = std::max(end, at + 1);
    while (end <= limit) {
      try {
        import_branch(condition, at, end);
        return end;
      } catch (const Longer& longer) {
        end = std::max(end, longer.end);
      }
    }
    throw Longer(end);
  }

  void import_branch(Expr condition, size_t begin, size_t end) {
    const Names leaving = names_leaving(begin, end);
    std::optional<std::vector<Structure>> shared;
    const auto way = [&](bool holds) {
      return [&, holds] {
        const Override<decltype(frame_.names)> names(frame_.names, frame_.names);
        const Override<int> depth(depth_, depth_ + 1);
        const Override<Assumptions::Ways> ways(assumptions_.ways, assumptions_.ways);
        assumptions_.ways[condition] = holds;
        import_range(begin, end);
        const Data data = mapped(leaving, [&](std::string_view name) { return leave(name, end); });
        const auto structures = mapped(data, std::bind_front(&Forks::structure_of, this));
        if (!shared) shared = structures;
        reconcile(leaving, *shared, structures, end);
        return data;
      };
    };
    const Data results = branch_on(environment_, condition, way(true), way(false));
    for (size_t n = 0; n < leaving.size(); ++n)
      frame_.bind(leaving[n], with_constant_kept(results[n], shared.value()[n]));
  }

  Names names_leaving(size_t begin, size_t end) {
    Names names;
    for (size_t n = begin; n < end; ++n) {
      append(names, filtered(order_[n]->outputs, [&](std::string_view name) {
               return !name.empty() &&
                      (read_until_[name] > end ||
                       std::ranges::count(graph_.outputs, name, &ValueProto::name));
             }));
    }
    return names;
  }

  Datum leave(std::string_view name, size_t end) {
    const Datum& datum = frame_.look_up(name, "output");
    if (datum.is_left_out()) fail<UnsupportedError>("{} is left out", quote(name));
    if (!open_outputs_.contains(name)) return datum;
    if (read_until_[name] > end) throw Longer(read_until_[name]);
    return with_open_rank(datum);
  }

  Structure structure_of(const Datum& datum) const {
    const Tensor x = datum.tensor;
    if (datum.has_open_rank) return {Form::Tensor, -1};
    if (datum.form != Form::Tensor) return {datum.form};
    return {datum.form, x.rank(),
            is_float(x.dtype()) ? std::nullopt : environment_.known.elements(x)};
  }

  /// Returns only if the two ways can meet at `end`. `one` keeps the elements that they share.
  void reconcile(const Names& names, std::vector<Structure>& one,
                 const std::vector<Structure>& other, size_t end) {
    std::optional<size_t> needed;
    for (size_t n = 0; n < names.size(); ++n) {
      const size_t until = std::max(read_until_[names[n]], end);
      const bool meet = until > end ? one[n].agrees_with(other[n]) : one[n].has_rank_of(other[n]);
      if (one[n].elements != other[n].elements) one[n].elements.reset();
      if (meet) continue;
      needed = std::max(needed.value_or(0), until);
      if (until > end) continue;
      if (frame_.caller != nullptr || !(one[n].is_tensor() && other[n].is_tensor()))
        fail<UnsupportedError>("the rank or form of {} varies", quote(names[n]));
      open_outputs_.insert(names[n]);
    }
    if (needed) throw Longer(*needed);
  }

  Environment& environment_;
  Assumptions& assumptions_;
  const GraphProto& graph_;
  Frame& frame_;
  const std::function<void(const NodeProto&)>& import_;
  std::vector<const NodeProto*> order_;
  int depth_ = 0;  ///< Of the branches made here.
  std::unordered_set<const NodeProto*> postponed_;
  /// The position after the last node that reads a name.
  std::unordered_map<std::string_view, size_t> read_until_;
  /// How far a node's branch has had to reach, so that one inside another is not grown anew.
  std::unordered_map<const NodeProto*, size_t> ends_;
  std::unordered_set<std::string_view> open_outputs_;
};

}  // namespace

void import_nodes(Environment& environment, const GraphProto& graph, Frame& frame,
                  const std::function<void(const NodeProto&)>& import) {
  Forks(environment, graph, frame, import).import_range(0, graph.nodes.size());
}

}  // namespace plait::onnx

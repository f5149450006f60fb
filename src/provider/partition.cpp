#include "provider/partition.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "plait/guest.hpp"
#include "plait/interop.hpp"

namespace plait::provider {
namespace {

/// Positions among the graph's nodes, ascending.
using Group = std::vector<size_t>;

bool has_operator(Ort::ConstNode node) {
  static const std::vector<OperatorInfo> kOperators = operators();
  return std::ranges::any_of(
      kOperators, [name = node.GetOperatorType(), domain = node.GetDomain()](
                      const OperatorInfo& op) { return op.name == name && op.domain == domain; });
}

/// Only tensors pass between the two, and not those of which ONNX Runtime packs several to a byte.
bool can_pass(Ort::ConstValueInfo value) {
  const auto type = tensor_type_of(value);
  const std::optional<DType> dtype = type ? dtype_of(type->GetElementType()) : std::nullopt;
  return dtype && dlpack_code(*dtype);
}

/// The importer judges strings, of which plait makes only a classifier's labels.
bool can_leave(Ort::ConstValueInfo value) {
  const auto type = tensor_type_of(value);
  return can_pass(value) ||
         (type && type->GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
}

struct Verdict {
  std::string refusal;  ///< Empty if there is none.
  bool needs_call = false;
};

Verdict judge(const Excerpt& excerpt, const std::vector<Ort::OperatorSet>& opsets) {
  try {
    Written written = write_model(excerpt, opsets);
    return {.needs_call = needs_call(model_with_data(std::move(written.bytes), written.data))};
  } catch (const Error& error) {
    return {error.what()};
  }
}

/// What the nodes read from outside. It has no outputs yet.
Excerpt excerpt_of(std::vector<Ort::ConstNode> nodes) {
  Values inputs;
  std::set<std::string> known;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& read : reads_of(node)) {
      if (!read.IsConstantInitializer() && known.insert(read.GetName()).second)
        inputs.push_back(read);
    }
    for (const Ort::ConstValueInfo& write : writes_of(node)) known.insert(write.GetName());
  }
  return {std::move(nodes), std::move(inputs)};
}

Excerpt alone(Ort::ConstNode node) {
  Excerpt excerpt = excerpt_of({node});
  excerpt.outputs = writes_of(node);
  return excerpt;
}

class Partitioner {
 public:
  Partitioner(Ort::ConstGraph graph, ControlFlow control_flow)
      : nodes_(graph.GetNodes()), opsets_(graph.GetOperatorSets()), refusals_(nodes_.size()) {
    for (size_t n = 0; n < nodes_.size(); ++n) {
      const Ort::ConstNode node = nodes_[n];
      for (const Ort::ConstValueInfo& read : reads_of(node)) readers_[read.GetName()].push_back(n);
      if (!node.GetEpName().empty()) {
        refusals_[n] = node.GetEpName() + " has it";
      } else if (!has_operator(node)) {
        refusals_[n] = "plait lacks the operator";
      } else if (control_flow == ControlFlow::Left && !node.GetSubgraphs().empty()) {
        refusals_[n] = "this release of ONNX Runtime lets a plugin have only what is inside it";
      }
    }
  }

  Partition run() {
    while (refuse_at_borders() || refuse_by_importing()) {
    }
    Partition result;
    for (const Group& group : groups()) result.parts.push_back(excerpt(group).nodes);
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (is_taken(n)) continue;
      result.refusals.push_back(fmt::format("{} \"{}\": {}", nodes_[n].GetOperatorType(),
                                            nodes_[n].GetName(), refusals_[n]));
    }
    return result;
  }

 private:
  bool is_taken(size_t node) const { return refusals_[node].empty(); }

  /// Calls `visit` with each reader of the node, and with 1 if that leaves plait, or else 0.
  void for_each_reader(size_t node, const std::function<void(size_t, size_t)>& visit) {
    for (const Ort::ConstValueInfo& write : writes_of(nodes_[node])) {
      for (const size_t reader : readers_[write.GetName()])
        visit(reader, is_taken(node) && !is_taken(reader) ? 1 : 0);
    }
  }

  /// A path that leaves plait can come back only in a later round, and each round is a group.
  std::vector<Group> groups() {
    std::vector<size_t> round(nodes_.size());
    for (size_t n = 0; n < nodes_.size(); ++n) {
      for_each_reader(n, [&](size_t reader, size_t leaves) {
        round[reader] = std::max(round[reader], round[n] + leaves);
      });
    }
    // Each node then waits until it is needed, so what prepares a weight stays with what uses it.
    for (size_t n = nodes_.size(); n-- > 0;) {
      size_t latest = SIZE_MAX;
      for_each_reader(n, [&](size_t reader, size_t leaves) {
        latest = std::min(latest, round[reader] - leaves);
      });
      if (latest != SIZE_MAX) round[n] = latest;
    }
    std::map<size_t, Group> groups;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (is_taken(n)) groups[round[n]].push_back(n);
    }
    const auto in_order = std::views::values(groups);
    return {in_order.begin(), in_order.end()};
  }

  bool is_read_outside(Ort::ConstValueInfo value, std::span<const size_t> group) {
    return value.IsGraphOutput() ||
           std::ranges::any_of(readers_[value.GetName()], [&](size_t reader) {
             return !std::ranges::binary_search(group, reader);
           });
  }

  Excerpt excerpt(std::span<const size_t> group) {
    std::vector<Ort::ConstNode> nodes;
    for (const size_t n : group) nodes.push_back(nodes_[n]);
    Excerpt result = excerpt_of(std::move(nodes));
    for (const Ort::ConstNode& node : result.nodes) {
      for (const Ort::ConstValueInfo& write : writes_of(node)) {
        if (is_read_outside(write, group)) result.outputs.push_back(write);
      }
    }
    return result;
  }

  /// Whether it has refused any, as with the next.
  bool refuse_at_borders() {
    bool has_refused = false;
    for (const Group& group : groups()) {
      const Excerpt whole = excerpt(group);
      std::set<std::string> stuck;
      for (const Ort::ConstValueInfo& input : whole.inputs) {
        if (!can_pass(input)) stuck.insert(input.GetName());
      }
      for (const Ort::ConstValueInfo& output : whole.outputs) {
        if (!can_leave(output)) stuck.insert(output.GetName());
      }
      for (const size_t n : group) {
        for (const Values& side : {reads_of(nodes_[n]), writes_of(nodes_[n])}) {
          for (const Ort::ConstValueInfo& value : side) {
            if (!stuck.contains(value.GetName())) continue;
            refusals_[n] = fmt::format("\"{}\" is not a tensor of numbers that take whole bytes",
                                       value.GetName());
            has_refused = true;
          }
        }
      }
    }
    return has_refused;
  }

  bool refuse_by_importing() {
    return std::ranges::any_of(groups(), [&](const Group& group) {
      if (accepted_.contains(group)) return false;
      const Verdict verdict = judge(excerpt(group), opsets_);
      if (!verdict.refusal.empty()) {
        refuse_likes(refuse_first_fault(group, verdict.refusal));
        return true;
      }
      // Importing stopped where it needed a call, and has not seen the nodes after that.
      if (verdict.needs_call &&
          std::ranges::count_if(group, std::bind_front(&Partitioner::refuse_alone, this)) > 0)
        return true;
      accepted_.insert(group);
      return false;
    });
  }

  /// It is at the end of the shortest start of the group that is refused.
  size_t refuse_first_fault(std::span<const size_t> group, std::string refusal) {
    const auto last =
        std::ranges::partition_point(group.begin(), group.end() - 1, [&](const size_t& node) {
          const std::string found = judge(excerpt({group.data(), &node + 1}), opsets_).refusal;
          if (!found.empty()) refusal = found;
          return found.empty();
        });
    refusals_[*last] = refusal;
    return *last;
  }

  /// A model repeats its faults in every layer, and each search for one imports much of it.
  void refuse_likes(size_t refused) {
    const std::string name = nodes_[refused].GetOperatorType();
    if (!doubted_.insert(name).second) return;
    for (size_t n = 0; n < nodes_.size(); ++n) {
      if (is_taken(n) && nodes_[n].GetOperatorType() == name) refuse_alone(n);
    }
  }

  /// Whether it has refused the node, as a model of its own.
  bool refuse_alone(size_t node) {
    if (tried_alone_.insert(node).second)
      refusals_[node] = judge(alone(nodes_[node]), opsets_).refusal;
    return !is_taken(node);
  }

  std::vector<Ort::ConstNode> nodes_;
  std::vector<Ort::OperatorSet> opsets_;
  std::map<std::string, Group> readers_;
  std::vector<std::string> refusals_;  ///< By node. Empty while it is taken.
  std::set<Group> accepted_;
  std::set<size_t> tried_alone_;
  std::set<std::string> doubted_;  ///< Operators.
};

/// ONNX Runtime asks about a body before it asks about the graph around it.
bool will_be_taken(Ort::ConstNode node, const std::vector<Ort::OperatorSet>& opsets) {
  const Excerpt excerpt = alone(node);
  return std::ranges::all_of(excerpt.inputs, can_pass) &&
         std::ranges::all_of(excerpt.outputs, can_leave) && judge(excerpt, opsets).refusal.empty();
}

}  // namespace

Partition partition(Ort::ConstGraph graph, ControlFlow control_flow) {
  if (const Ort::ConstNode outer = graph.GetParentNode(); outer != nullptr) {
    // ONNX Runtime will copy this one's body into a Loop, which it cannot do with a part inside.
    if (outer.GetOperatorType() == "SequenceMap") return {};
    if (control_flow == ControlFlow::Taken && will_be_taken(outer, graph.GetOperatorSets()))
      return {};
  }
  return Partitioner(graph, control_flow).run();
}

}  // namespace plait::provider

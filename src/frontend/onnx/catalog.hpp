// What a node calls: one of the model's own functions, or an operator of the table.
#pragma once

#include <functional>
#include <map>
#include <tuple>

#include "frontend/onnx/operators.hpp"

namespace plait::onnx {

class Catalog {
 public:
  explicit Catalog(const ModelProto& model);

  /// Each is null if there is none. A function comes before an operator of its name.
  const FunctionProto* find_function(const NodeProto& node) const;
  static const Operator* find_operator(const NodeProto& node, const Opsets& opsets);

  using Visit = std::function<void(const NodeProto&, const Opsets&)>;
  /// The nodes that call no function, in the graph and, once each, in the functions that it calls.
  void for_each_operator(const GraphProto& graph, const Opsets& opsets, bool enters_subgraphs,
                         const Visit& visit) const;

  /// Fails with a list of all that is not supported. A branch that is never taken may use any
  /// operator, so only the graph's own nodes, and those of the functions that they call, decide.
  void require_supported(const GraphProto& graph, const Opsets& opsets) const;

 private:
  struct Survey;
  void survey(const GraphProto& graph, const Opsets& opsets, Survey& found) const;

  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
  std::map<Key, const FunctionProto*> functions_;
};

/// Fails unless the version of ONNX's own domain, if it is there, is one that plait knows.
void require_known_opset(const Opsets& opsets);

/// The versions that hold in a function: its own, and otherwise its caller's.
Opsets opsets_in(const FunctionProto& function, const Opsets& outer);

/// A function's body, with each reference to an attribute replaced by what the call gives.
GraphProto instantiate(const FunctionProto& function, const NodeProto& call);

}  // namespace plait::onnx

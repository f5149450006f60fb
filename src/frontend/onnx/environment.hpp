// What the nodes of a model share, and the values that pass between them.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "frontend/onnx/assumptions.hpp"
#include "frontend/onnx/proto.hpp"
#include "frontend/onnx/tensor_data.hpp"
#include "ops/known.hpp"
#include "ops/sequence.hpp"

namespace plait::onnx {

using ir::Expr;
using ir::Exprs;
using ir::Shape;
using ir::Tensor;
using ops::Elements;
using ops::Ints;
using ops::Tensors;

/// What a name in a model stands for. An optional that is present is just what it holds.
struct Datum {
  using Form = Value::Form;

  /// An undefined tensor stands for an input that is left out.
  explicit Datum(Tensor tensor = {}) : tensor(tensor) {}
  explicit Datum(ops::Sequence sequence) : form(Form::Sequence), sequence(std::move(sequence)) {}
  static Datum absent();

  bool is_left_out() const { return form == Form::Tensor && !tensor.defined(); }
  /// A ModelError if it is something else. `role` names it.
  Tensor as_tensor(std::string_view role) const;
  const ops::Sequence& as_sequence(std::string_view role) const;

  Form form = Form::Tensor;
  Tensor tensor;
  ops::Sequence sequence;
  /// For an output of the model: the sequence is packed, and stands for the one tensor in it, whose
  /// rank only a run can tell.
  bool has_open_rank = false;
};
using Data = std::vector<Datum>;

/// "a tensor"
std::string_view describe(Datum::Form form);

class Environment {
 public:
  Environment(ir::Context& context, const Source& source, uint64_t seed, Assumptions& assumptions);

  int opset_of(std::string_view domain) const;
  /// KnownValues::trace, but with what an eager import takes from the call.
  Expr trace(Expr value);
  /// Two i64s: the count of the program's runs, and a salt for its seed. Asking makes them an input
  /// of the graph.
  Tensor random_state();
  /// Undefined if nothing asked for it.
  Tensor used_random_state() const { return uses_random_state_ ? random_state_ : Tensor(); }

  ir::Context& context;
  TensorReader reader;
  ops::KnownValues known;
  ops::SizeReader sizes;
  Assumptions& assumptions;
  uint64_t seed;
  /// Those of the model, or of the function that is being imported.
  Opsets opsets;
  /// The iteration of each enclosing loop, outermost first: a symbol, or a literal if it unrolls.
  Exprs iterations;
  /// The lengths that slices have unless they run into the end of their axis.
  ir::Substitution uncut_lengths;
  /// Imports a subgraph where its node stands, and returns its outputs.
  std::function<Data(const GraphProto&, const Data& arguments)> call_graph;

 private:
  /// Made at the start, so that it lies outside every branch and loop.
  Tensor random_state_;
  bool uses_random_state_ = false;
};

}  // namespace plait::onnx

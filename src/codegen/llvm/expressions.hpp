// Evaluates a function's expressions at the builder's position.
#pragma once

#include <unordered_map>

#include "codegen/llvm/builder.hpp"
#include "codegen/llvm/memory.hpp"

namespace plait::codegen {

/// What a function has of the runtime. Each is null where there is none.
struct Caller {
  Value call = nullptr;    ///< The host's `plait_call*`.
  Value worker = nullptr;  ///< A kernel's `plait_worker*`.
  Value worker_index = nullptr;
};

class Expressions {
 public:
  Expressions(Builder& builder, Caller caller) : builder_(builder), caller_(caller) {}

  void define(ir::Expr var, Value value);
  void define_mutable(ir::Expr var, Value value);
  void assign(ir::Expr var, Value value);

  /// A subexpression is evaluated once, until this says that memory or variables may have changed.
  void forget() { known_.clear(); }
  Value value(ir::Expr e);
  /// A scalar is repeated across the lanes.
  Value value(ir::Expr e, int lanes) { return builder_.splat(value(e), lanes); }
  Values values(const ir::Exprs& exprs);
  Access access(ir::Expr pointer, ir::Expr index, ir::Expr guard, int lanes);

 private:
  struct Variable {
    Value value;  ///< If it is mutable, its address.
    bool is_mutable;
  };

  Value evaluate(ir::Expr e);
  const Variable& variable(ir::Expr var) const;
  Value literal(ir::Expr e);
  Value operation(ir::Expr e);
  Value polynomial(ir::Expr e);
  Value index_comparison(ir::Expr e);
  Value checked(ir::Expr e);
  Value shuffle(ir::Expr e);
  bool is_natural(ir::Expr index) const;

  Builder& builder_;
  Caller caller_;
  std::unordered_map<ir::Expr, Variable> variables_;
  std::unordered_map<ir::Expr, Value> known_;
};

}  // namespace plait::codegen

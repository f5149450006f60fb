#include "frontend/onnx/assumptions.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"
#include "ops/known.hpp"

namespace plait::onnx {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Tensor;

/// An input with more elements is data, and a graph for each of its values would be of no use.
constexpr int64_t kMaxAssumedElements = 256;

Array copy_of(const Array& array) {
  Array copy(array.dtype(), array.shape());
  std::copy_n(array.data(), array.bytes(), copy.data());
  return copy;
}

/// The names of the model's inputs on which a value depends.
std::string inputs_behind(Expr value, const std::vector<Tensor>& inputs) {
  const std::vector<Tensor> sources = reachable_from(mapped(reads_in(value), ir::tensor_of));
  return join(filtered(inputs, [&](Tensor input) { return contains(sources, input); }), ", ",
              [](Tensor input) { return quote(input.label().name); });
}

}  // namespace

Assumptions::Assumptions(Imported& imported, const ImportOptions& options, bool is_eager)
    : context_(*imported.graph.context),
      imported_(imported),
      has_call_(options.call != nullptr),
      is_eager_(is_eager) {
  context_.set_arbiter(std::bind_front(&Assumptions::arbitrate, this));
}

Assumptions::~Assumptions() { context_.set_arbiter({}); }

void Assumptions::add_input(Tensor input, const std::string& name, const Array& given) {
  if (given.dtype() != input.dtype() || std::ssize(given.shape()) != input.rank()) {
    fail<InputError>("the input {} must be {}, but is {}{}", quote(input.label().name),
                     ops::describe(input), name_of(given.dtype()), shape_text(given.shape()));
  }
  for (int axis = 0; axis < input.rank(); ++axis) {
    if (!input.dim(axis).is_literal()) given_sizes_[input.dim(axis)] = given.shape()[axis];
  }
  if (!name.empty() && given.count() <= kMaxAssumedElements) given_[input] = {name, given};
}

Expr Assumptions::with_elements(Expr value) {
  std::vector<const Given*> used;
  const Expr result = ops::KnownValues([&](Tensor input, const Exprs& at) {
                        const auto found = given_.find(input);
                        if (found == given_.end()) return Expr();
                        const Array& array = found->second.array;
                        const int64_t position =
                            flatten(at, {array.shape().begin(), array.shape().end()}).bits();
                        if (position < 0 || position >= array.count()) return Expr();
                        add_unique<const Given*>(used, &found->second);
                        return ir::literal_at(array, position);
                      }).value(value);
  if (!result.defined()) return result;
  for (const Given* given : used) imported_.assumed_values[given->name] = copy_of(given->array);
  return result;
}

Expr Assumptions::with_sizes(Expr value, const std::string& what) {
  if (value.is_literal()) return value;
  const Expr result = substitute(value, given_sizes_);
  if (!result.is_literal()) return {};
  const Expr same = !value.type().is_bool() ? eq(value, result) : result.is_true() ? value : !value;
  guard(same, fmt::format("the program was compiled for calls in which {} is {}", what,
                          to_string(result)));
  return result;
}

Expr Assumptions::make_uniform(Expr value, const std::string& what) {
  const Expr uniform = with_elements(value);
  if (!uniform.defined()) give_up(value, what);
  return uniform;
}

Expr Assumptions::fix(Expr value, const std::string& what) {
  if (value.is_literal()) return value;
  const Expr uniform = make_uniform(value, what);
  const Expr literal = with_sizes(uniform, what);
  if (!literal.defined()) give_up(uniform, what);
  return literal;
}

bool Assumptions::arbitrate(Expr condition, const std::string& message) {
  if (!is_bound_on_entry(condition)) {
    context_.require(condition, message);
    return true;
  }
  if (substitute(condition, given_sizes_).is_false()) {
    guard(!condition,
          fmt::format("the program was compiled for calls in which {}", to_string(!condition)));
    return false;
  }
  guard(condition, message + "; pin that size");
  return true;
}

Expr Assumptions::if_eager(Expr value) {
  const Expr uniform = is_eager_ ? with_elements(value) : Expr();
  if (!uniform.defined()) return value;
  const Expr decided = value.type().is_bool() ? with_sizes(uniform, "the condition") : Expr();
  return decided.defined() ? decided : uniform;
}

void Assumptions::fork_if_undecidable(Expr condition) const {
  // An eager import has already put in whatever elements the call can tell.
  const bool only_a_run_tells = is_uniform(condition) ? !is_bound_on_entry(condition) : is_eager_;
  if (may_fork && only_a_run_tells) throw Fork(condition);
}

bool Assumptions::is_bound_on_entry(Expr value) const {
  return std::ranges::all_of(free_vars(value), [&](Expr symbol) {
    return std::ranges::any_of(imported_.graph.inputs,
                               [&](Tensor input) { return contains(input.shape(), symbol); });
  });
}

void Assumptions::guard(Expr condition, const std::string& message) {
  pending_.push_back({condition, message});
  settle();
}

void Assumptions::settle() {
  if (context_.current_scope() != 0) return;
  for (const Guard& guard : std::exchange(pending_, {})) {
    const size_t before = context_.facts().size();
    context_.require(guard.condition, guard.message);
    if (context_.facts().size() > before) imported_.guards.push_back(context_.facts().back().check);
  }
}

void Assumptions::give_up(Expr value, const std::string& what) const {
  const bool on_sizes = is_uniform(value);
  const std::string inputs = inputs_behind(value, imported_.graph.inputs);
  const std::string cause = on_sizes         ? "the sizes " + to_string(free_vars(value))
                            : inputs.empty() ? "what the program computes"
                                             : "the elements of " + inputs;
  const std::string problem =
      fmt::format("the structure of the graph depends on {}, and so on {}", what, cause);
  if (has_call_) {
    fail<Undecidable>("{}, in a way that only running the model can tell, which is not supported",
                      problem);
  }
  fail<NeedsCall>("{}; {}", problem,
                  on_sizes ? "pin those sizes" : "make that a constant of the model");
}

}  // namespace plait::onnx

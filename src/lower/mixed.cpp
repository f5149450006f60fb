#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "lower/lower.hpp"
#include "target/cpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

class MixedBuilder {
 public:
  explicit MixedBuilder(const Schedule& schedule)
      : schedule_(schedule),
        graph_(schedule.graph),
        context_(*graph_.context),
        call_(context_.local("call", pointer_to(DType::U8))) {}

  Lowered build() {
    for (int input = 0; input < std::ssize(graph_.inputs); ++input) take_input(input);
    check_facts();
    find_weights();
    obtain_outputs();
    for (const ScheduledKernel& kernel : schedule_.kernels) {
      for (Tensor result : kernel.results) {
        if (outputs_.contains(result)) continue;
        body_.emplace_back(Allocate{schedule_.pointers.at(result), product(result.shape()),
                                    Allocate::Memory::Global});
      }
      append(body_, kernel.body);
    }
    result_.module = {graph_.context,
                      {{.name = kEntry, .params = {call_}, .body = std::move(body_)}}};
    append(result_.module.functions, schedule_.shared);
    return std::move(result_);
  }

 private:
  Expr runtime(Type type, const std::string& function, Exprs args = {}) {
    args.insert(args.begin(), call_);
    return call(context_, type, "plait_rt_" + function, std::move(args));
  }

  void bind_pointer(Tensor tensor, Expr value) {
    const auto pointer = schedule_.pointers.find(tensor);
    if (pointer != schedule_.pointers.end()) body_.emplace_back(Let{pointer->second, value});
  }

  /// A size's first appearance binds it, and each later one is checked against that.
  void take_input(int position) {
    const Tensor input = graph_.inputs[position];
    const std::string expected = fmt::format("input {} must be {}{}", quote(input.label().name),
                                             name_of(input.dtype()), to_string(input.shape()));
    const auto check = [&](Expr found, Expr wanted, const std::string& message) {
      const int number = context_.add_check(message);
      result_.checked_input[number] = position;
      body_.emplace_back(Check{eq(found, wanted), number, found, wanted});
    };
    check(runtime(kIndex, "input_dtype", {position}), static_cast<int>(input.dtype()), expected);
    check(runtime(kIndex, "input_rank", {position}), input.rank(), expected);
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Expr size = runtime(kIndex, "input_size", {position, axis});
      const Expr dim = input.dim(axis);
      if (dim.is_literal()) {
        check(size, dim, expected);
      } else if (const auto [first, is_new] = bound_.try_emplace(dim, size, input); is_new) {
        body_.emplace_back(Let{dim, size});
      } else {
        check(size, first->second.first,
              fmt::format("{}, where input {} makes {} = {{limit}}", expected,
                          quote(first->second.second.label().name), to_string(dim)));
      }
    }
    bind_pointer(input, runtime(pointer_to(input.dtype()), "input", {position}));
  }

  void check_facts() {
    for (const Fact& fact : context_.facts()) {
      // Graphs that share a context share its facts, though not always its symbols.
      const bool applies = std::ranges::all_of(
          free_vars(fact.condition), [&](Expr symbol) { return bound_.contains(symbol); });
      if (applies) body_.emplace_back(Check{fact.condition, fact.check});
    }
  }

  void find_weights() {
    const Expr blob = context_.local("weights", pointer_to(DType::U8));
    body_.emplace_back(Let{blob, runtime(blob.type(), "weights")});
    int64_t offset = 0;
    for (Tensor weight : graph_.weights) {
      result_.weight_offsets.push_back(offset);
      bind_pointer(weight, address(blob, offset));
      offset +=
          round_up(product(weight.shape()).bits() * size_of(weight.dtype()), target::kCacheLine);
    }
    result_.weight_offsets.push_back(offset);
  }

  void obtain_outputs() {
    size_t rank = 1;
    for (const Output& output : graph_.outputs) rank = std::max(rank, output.shape.size());
    const Expr shape = context_.local("shape", pointer_to(DType::I64));
    body_.emplace_back(Allocate{shape, rank, Allocate::Memory::Stack});
    for (int position = 0; position < std::ssize(graph_.outputs); ++position) {
      const Output& output = graph_.outputs[position];
      for (size_t axis = 0; axis < output.shape.size(); ++axis) {
        body_.emplace_back(Store{shape, axis, cast(DType::I64, output.shape[axis])});
      }
      bind_pointer(output.tensor, runtime(pointer_to(output.tensor.dtype()), "output",
                                          {position, shape, output.shape.size()}));
      outputs_.insert(output.tensor);
    }
    body_.emplace_back(Check{eq(runtime(kIndex, "status"), 0), Check::kAlreadyReported});
  }

  const Schedule& schedule_;
  const Graph& graph_;
  Context& context_;
  Expr call_;
  Block body_;
  Lowered result_;
  /// For each symbol, the size that bound it and the input that has that size.
  std::unordered_map<Expr, std::pair<Expr, Tensor>> bound_;
  std::unordered_set<Tensor> outputs_;
};

}  // namespace

Lowered make_mixed(const Schedule& schedule) { return MixedBuilder(schedule).build(); }

}  // namespace plait::lower

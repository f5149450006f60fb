#include <unordered_map>
#include <unordered_set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/overflow.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "lower/lower.hpp"
#include "lower/runtime_calls.hpp"
#include "lower/small_loops.hpp"
#include "target/gpu.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// Defines the pointer of a region's output, just before the first kernel that writes there.
using PlaceOutput = std::function<void(Block&, int position, Expr pointer)>;

class MixedBuilder {
 public:
  MixedBuilder(const Schedule& schedule, Placement placement)
      : schedule_(schedule),
        graph_(schedule.main.graph),
        context_(*graph_.context),
        runtime_{context_.local("call", pointer_to(DType::U8))},
        result_{.placement = placement, .overlaps = overlaps_of(schedule.main, schedule)} {}

  Lowered build() {
    Block body;
    std::unordered_map<Expr, FirstAppearance> sizes;
    for (int input = 0; input < std::ssize(graph_.inputs); ++input) take_input(body, input, sizes);
    find_weights(body);
    const auto bases = mapped(result_.overlaps.outputs, std::mem_fn(&Overlaps::Output::base));
    emit(body, schedule_.main, bases, [&](Block& block, int position, Expr pointer) {
      obtain_output(block, position, pointer);
    });
    result_.module = {graph_.context,
                      {{.name = kEntry, .params = {runtime_.call}, .body = std::move(body)}}};
    append(result_.module.functions, schedule_.shared);
    return std::move(result_);
  }

 private:
  struct FirstAppearance {
    Expr size;
    Tensor input;
  };

  Expr pointer_of(Tensor tensor) const { return schedule_.pointers.at(tensor); }

  const Block& code_of(const Step& step) const {
    return is_resident_ && step.resident ? *step.resident : step.body;
  }

  void bind_pointer(Block& block, Tensor tensor, Expr value) const {
    if (schedule_.pointers.contains(tensor)) block.emplace_back(Let{pointer_of(tensor), value});
  }

  void bind_symbol(Block& block, Expr symbol, Expr value) {
    block.emplace_back(Let{symbol, value});
    bound_.insert(symbol);
  }

  Expr variable(Block& block, const char* name, Expr value) const {
    const Expr var = context_.local(name, value.type());
    block.emplace_back(Let{var, value, true});
    return var;
  }

  /// A size's first appearance binds it, and each later one is checked against that.
  void take_input(Block& block, int position, std::unordered_map<Expr, FirstAppearance>& sizes) {
    const Tensor input = graph_.inputs[position];
    const std::string expected = fmt::format("input {} must be {}{}", quote(input.label().name),
                                             name_of(input.dtype()), to_string(input.shape()));
    const auto check = [&](Expr found, Expr wanted, const std::string& message) {
      block.emplace_back(Check{eq(found, wanted), context_.add_check(message), found, wanted});
    };
    check(runtime_(kIndex, "input_dtype", {position}), static_cast<int>(input.dtype()), expected);
    check(runtime_(kIndex, "input_rank", {position}), input.rank(), expected);
    for (int axis = 0; axis < input.rank(); ++axis) {
      const Expr size = runtime_(kIndex, "input_size", {position, axis});
      const Expr dim = input.dim(axis);
      if (dim.is_literal()) {
        check(size, dim, expected);
      } else if (const auto [first, is_new] = sizes.try_emplace(dim, size, input); is_new) {
        bind_symbol(block, dim, size);
      } else {
        check(size, first->second.size,
              fmt::format("{}, where input {} makes {} = {{limit}}", expected,
                          quote(first->second.input.label().name), to_string(dim)));
      }
    }
    bind_pointer(block, input, runtime_(pointer_to(input.dtype()), "input", {position}));
  }

  void find_weights(Block& block) const {
    for (int position = 0; position < std::ssize(graph_.weights); ++position) {
      const Tensor weight = graph_.weights[position];
      bind_pointer(block, weight, runtime_(pointer_to(weight.dtype()), "weight", {position}));
    }
  }

  bool is_bound(Expr e) const {
    return std::ranges::all_of(free_vars(e), [&](Expr symbol) { return bound_.contains(symbol); });
  }

  /// An output's sizes, in the host's memory.
  Expr shape_of_output(Block& block, int position) {
    Expr& sizes = output_shapes_[position];
    if (sizes.defined()) return sizes;
    const Shape& shape = graph_.outputs[position].shape;
    sizes = context_.local("shape", pointer_to(DType::I64));
    block.emplace_back(Allocate{sizes, shape.size() + 1, Allocate::Memory::Stack});
    for (size_t axis = 0; axis < shape.size(); ++axis)
      block.emplace_back(Store{sizes, axis, cast(DType::I64, shape[axis])});
    return sizes;
  }

  /// Tells the runtime the shapes that are now known, so that it can refuse the caller's array for
  /// one output before it has written to another's.
  void announce_outputs(Block& block) {
    if (graph_.outputs.size() == 1) return;
    for (int position = 0; position < std::ssize(graph_.outputs); ++position) {
      const Shape& shape = graph_.outputs[position].shape;
      if (output_shapes_[position].defined() ||
          !std::ranges::all_of(shape, [&](Expr size) { return is_bound(size); })) {
        continue;
      }
      const Expr sizes = shape_of_output(block, position);
      block.emplace_back(Evaluate{runtime_(kIndex, "expect", {position, sizes, shape.size()})});
    }
  }

  void obtain_output(Block& block, int position, Expr pointer) {
    const Expr sizes = shape_of_output(block, position);
    const size_t rank = graph_.outputs[position].shape.size();
    block.emplace_back(Let{pointer, runtime_(pointer.type(), "output", {position, sizes, rank})});
    block.emplace_back(runtime_.succeeded());
  }

  /// For a step that writes to an output which starts as a copy of an input, and may be that input.
  void update(Block& block, const Step& step, Tensor base, bool is_callers) const {
    const Tensor result = step.results.front();
    const Exprs pointers{pointer_of(result), pointer_of(base)};
    if (step.copied.defined()) {
      const Expr is_in_place = ne(runtime_(kIndex, "is_same", pointers), 0) &
                               eq(product(result.shape()), product(base.shape()));
      block.emplace_back(If{!is_in_place, code_of(step), {runtime_.succeeded()}});
      return;
    }
    if (is_callers) block.emplace_back(Evaluate{runtime_(kIndex, "await_checks", pointers)});
    append(block, code_of(step));
  }

  /// Those against overflow come last, since a node's own facts say better what is wrong.
  std::vector<Fact> facts_of(const Graph& graph) const {
    std::vector<Fact> facts = graph.facts();
    const Exprs conditions = conditions_against_overflow(graph);
    if (conditions.empty()) return facts;
    const int check = context_.add_check(
        "at these sizes, an index would overflow 64 bits, or a tensor be larger than any memory");
    for (const Expr condition : conditions) facts.push_back({condition, check});
    return facts;
  }

  /// Checks, in order, those of the facts whose symbols are now all bound.
  void check_facts(Block& block, std::vector<Fact>& pending) const {
    std::erase_if(pending, [&](const Fact& fact) {
      const bool is_ready = is_bound(fact.condition);
      if (is_ready) block.emplace_back(Check{fact.condition, fact.check});
      return is_ready;
    });
  }

  /// `bases` has, for each output, the input that it may lie in and be an update of; or -1.
  void emit(Block& block, const Region& region, const std::vector<int>& bases,
            const PlaceOutput& place_output) {
    const Graph& graph = region.graph;
    std::vector<Fact> facts = facts_of(graph);
    const Exprs outputs =
        mapped(graph.outputs, [&](const Output& output) { return pointer_of(output.tensor); });
    const bool is_main = &region == &schedule_.main;
    const auto use_symbols = [&] {
      check_facts(block, facts);
      if (is_main) announce_outputs(block);
    };
    use_symbols();
    for (const Step& step : region.steps) {
      if (const Tensor weight = step.ahead; weight.defined()) {
        const Expr bytes = product(weight.shape()) * size_of(weight.dtype());
        block.emplace_back(Evaluate{runtime_(kIndex, "read_ahead", {pointer_of(weight), bytes})});
      }
      if (step.control != nullptr) {
        carry_out(block, step);
        use_symbols();
        continue;
      }
      for (Tensor result : step.results) {
        const Expr pointer = pointer_of(result);
        if (!placed_.insert(pointer).second) continue;
        if (const int output = position_of(outputs, pointer); output >= 0) {
          place_output(block, output, pointer);
        } else {
          block.emplace_back(Allocate{pointer, product(result.shape()), Allocate::Memory::Global});
        }
      }
      const int output = position_of(outputs, pointer_of(step.results.front()));
      if (const int base = output >= 0 ? bases[output] : -1; base >= 0) {
        update(block, step, graph.inputs[base], is_main);
      } else {
        append(block, code_of(step));
      }
    }
  }

  void carry_out(Block& block, const Step& step) {
    const Operation& operation = *step.control;
    if (const auto* sizes = operation.as<ReadSizes>()) read_sizes(block, operation, *sizes);
    if (const auto* branch = operation.as<Branch>()) run_branch(block, step, *branch);
    if (const auto* loop = operation.as<Loop>()) run_loop(block, step, *loop);
  }

  Expr element(Tensor tensor, Expr position) const {
    return runtime_(kIndex, "read", {pointer_of(tensor), position});
  }

  void read_sizes(Block& block, const Operation& operation, const ReadSizes& sizes) {
    for (size_t i = 0; i < operation.symbols.size(); ++i) {
      const Expr value = element(operation.operands[0], i);
      if (sizes.check) block.emplace_back(Check{max(value, -1) >= 0, *sizes.check, value});
      bind_symbol(block, operation.symbols[i], clamp(value, -kLargestSize, kLargestSize));
    }
  }

  /// Mutable variables through which the first results of a branch or a loop leave its bodies:
  /// their pointers, then the sizes that the operation binds.
  struct Exits {
    Exprs vars;
    std::vector<std::pair<int, int>> sizes;  ///< The result and the axis of each.
  };

  /// `pointers` and `shapes` are the values to start with.
  Exits declare_exits(Block& block, const Operation& operation, const Exprs& pointers,
                      const std::vector<Shape>& shapes) const {
    Exits exits{mapped(pointers, [&](Expr pointer) { return variable(block, "state", pointer); })};
    for (int result = 0; result < std::ssize(pointers); ++result) {
      for (int axis = 0; axis < operation.results[result].rank(); ++axis) {
        if (!contains(operation.symbols, operation.results[result].dim(axis))) continue;
        exits.vars.push_back(
            variable(block, "size", shapes.empty() ? Expr(0) : shapes[result][axis]));
        exits.sizes.emplace_back(result, axis);
      }
    }
    return exits;
  }

  void assign_exits(Block& block, const Exits& exits, const Graph& body) const {
    Assign assign{exits.vars};
    for (size_t i = 0; i < exits.vars.size() - exits.sizes.size(); ++i)
      assign.values.push_back(pointer_of(body.outputs[i].tensor));
    for (const auto& [result, axis] : exits.sizes)
      assign.values.push_back(body.outputs[result].shape[axis]);
    block.emplace_back(std::move(assign));
  }

  /// Gives `tensors` the pointers and the sizes that the exits now hold.
  void bind_exits(Block& block, const Exits& exits, const Tensors& tensors) {
    const size_t pointers = exits.vars.size() - exits.sizes.size();
    for (size_t i = 0; i < pointers; ++i) bind_pointer(block, tensors[i], exits.vars[i]);
    for (size_t i = 0; i < exits.sizes.size(); ++i) {
      bind_symbol(block, tensors[exits.sizes[i].first].dim(exits.sizes[i].second),
                  exits.vars[pointers + i]);
    }
  }

  void bind_captures(Block& block, const Operation& operation, const Graph& body,
                     size_t first) const {
    for (size_t i = first; i < body.inputs.size(); ++i)
      bind_pointer(block, body.inputs[i], pointer_of(operation.operands[i]));
  }

  void run_branch(Block& block, const Step& step, const Branch& branch) {
    const Operation& operation = *step.control;
    // Any pointer will do to start with, since each body assigns them all.
    const Exits exits =
        declare_exits(block, operation, Exprs(operation.results.size(), runtime_.call), {});
    If choice{.condition = branch.condition};
    for (int side : {0, 1}) {
      Block& body = side == 0 ? choice.then : choice.otherwise;
      const Graph& graph = step.regions[side].graph;
      bind_captures(body, operation, graph, 0);
      const std::vector<int> no_bases(graph.outputs.size(), -1);
      emit(body, step.regions[side], no_bases, [&](Block& place, int position, Expr pointer) {
        place.emplace_back(
            Allocate{pointer, product(graph.outputs[position].shape), Allocate::Memory::Global});
      });
      assign_exits(body, exits, graph);
    }
    block.emplace_back(std::move(choice));
    bind_exits(block, exits, operation.results);
  }

  /// Whether kernels can write straight into slices of that size.
  bool keeps_alignment(Expr bytes) const {
    return result_.placement == Placement::Host || proves(eq(bytes % target::kWidestAccess, 0));
  }

  /// A profile or a check wants to see each kernel, so the host's own loop stays beside a small
  /// one.
  void add_loop(Block& block, const std::function<For()>& iterations, Expr is_small) {
    std::optional<Block> resident;
    if (!is_small.is_false()) {
      const auto placed = placed_;
      const auto bound = bound_;
      is_resident_ = true;
      const Worker worker = result_.placement == Placement::Host ? Worker::Thread : Worker::Group;
      resident = in_one_kernel(iterations(), runtime_, regions_, worker);
      is_resident_ = false;
      placed_ = placed;
      bound_ = bound;
    }
    if (!resident) {
      block.emplace_back(iterations());
      return;
    }
    ++regions_;
    block.emplace_back(
        If{is_small & eq(runtime_(kIndex, "is_watched"), 0), *std::move(resident), {iterations()}});
  }

  /// What the iterations of a loop share.
  struct LoopState {
    Exits exits;
    Expr proceed;
    Expr length;  ///< Of the stacks, if the loop may stop.
    /// By the body's outputs: the state that it only updates, or -1; and that state's one buffer.
    std::vector<int> bases;
    Exprs homes;
  };

  void run_loop(Block& block, const Step& step, const Loop& loop) {
    const Operation& operation = *step.control;
    const Graph& graph = step.regions[0].graph;
    const Exprs initial = mapped(std::span(operation.operands).first(loop.carried),
                                 [&](Tensor tensor) { return pointer_of(tensor); });
    const std::span stacks = std::span(operation.results).subspan(loop.carried);
    for (Tensor stack : stacks) {
      const Expr room = loop.trips * product(std::span(stack.shape()).subspan(1));
      block.emplace_back(Allocate{pointer_of(stack), room, Allocate::Memory::Global});
    }
    LoopState state{.bases = std::vector(graph.outputs.size(), -1),
                    .homes = Exprs(graph.outputs.size())};
    if (loop.may_stop && !stacks.empty()) state.length = variable(block, "length", 0);
    // State that the body only updates has one buffer, so that only the first iteration copies it.
    const Overlaps overlaps = overlaps_of(step.regions[0], schedule_);
    for (int n = 0; n < loop.carried; ++n) {
      const Tensor next = graph.outputs[n].tensor;
      if (overlaps.outputs[n].base != n ||
          product(next.shape()) != product(graph.inputs[n].shape()))
        continue;
      state.bases[n] = n;
      state.homes[n] = context_.local("state", pointer_to(next.dtype()));
      block.emplace_back(Allocate{state.homes[n], product(operation.operands[n].shape()),
                                  Allocate::Memory::Carried});
    }
    state.exits = declare_exits(block, operation, initial, loop.initial_shapes);
    if (loop.may_stop) state.proceed = variable(block, "proceed", boolean(true));
    bound_.insert(loop.iteration);
    add_loop(block, [&] { return iterations_of(step, loop, state); }, step.is_small);
    bind_exits(block, state.exits, operation.results);
    if (state.length.defined()) bind_symbol(block, operation.symbols.back(), state.length);
  }

  For iterations_of(const Step& step, const Loop& loop, const LoopState& state) {
    const Operation& operation = *step.control;
    const Graph& graph = step.regions[0].graph;
    Block body;
    bind_exits(body, state.exits, graph.inputs);
    bind_captures(body, operation, graph, loop.carried);
    Block copies;
    emit(body, step.regions[0], state.bases, [&](Block& place, int position, Expr pointer) {
      if (state.homes[position].defined()) {
        place.emplace_back(Let{pointer, state.homes[position]});
        return;
      }
      const Expr count = product(graph.outputs[position].shape);
      if (position >= loop.carried && position < std::ssize(operation.results)) {
        const Expr slice = address(pointer_of(operation.results[position]), loop.iteration * count);
        const Expr bytes = count * size_of(pointer.dtype());
        if (keeps_alignment(bytes)) {
          place.emplace_back(Let{pointer, slice});
          return;
        }
        copies.emplace_back(Evaluate{runtime_(kIndex, "copy", {slice, pointer, bytes})});
      }
      place.emplace_back(
          Allocate{pointer, count,
                   position < loop.carried ? Allocate::Memory::Carried : Allocate::Memory::Global});
    });
    append(body, copies);
    assign_exits(body, state.exits, graph);
    if (loop.may_stop)
      body.emplace_back(Assign{{state.proceed}, {ne(element(graph.outputs.back().tensor, 0), 0)}});
    if (state.length.defined()) body.emplace_back(Assign{{state.length}, {loop.iteration + 1}});
    return {loop.iteration, 0, loop.trips, std::move(body), For::Kind::Serial, state.proceed};
  }

  const Schedule& schedule_;
  const Graph& graph_;
  Context& context_;
  RuntimeCalls runtime_;
  Lowered result_;
  int regions_ = schedule_.regions;
  bool is_resident_ = false;  ///< Whether the steps being emitted are to run inside one kernel.
  Exprs output_shapes_ = Exprs(graph_.outputs.size());
  std::unordered_set<Expr> bound_;   ///< Symbols.
  std::unordered_set<Expr> placed_;  ///< Pointers.
};

}  // namespace

Lowered make_mixed(const Schedule& schedule, Placement placement) {
  return MixedBuilder(schedule, placement).build();
}

}  // namespace plait::lower

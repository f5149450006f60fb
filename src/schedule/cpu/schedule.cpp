#include "schedule/cpu/schedule.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/support.hpp"
#include "fuse/cpu/bounds.hpp"
#include "fuse/cpu/likeness.hpp"
#include "ir/algebra.hpp"
#include "ir/shortcut.hpp"
#include "ir/softmax.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/contraction.hpp"
#include "schedule/cpu/indexed.hpp"
#include "schedule/cpu/shortcut.hpp"
#include "schedule/cpu/tile_grid.hpp"
#include "schedule/cpu/vector.hpp"
#include "schedule/cpu/window.hpp"
#include "schedule/steps.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// A box of a tensor, stored row-major.
struct Buffer {
  Expr pointer;
  Exprs origin;
  Shape shape;

  Expr index_of(const Exprs& indices) const {
    Exprs relative;
    for (size_t dim = 0; dim < indices.size(); ++dim)
      relative.push_back(indices[dim] - origin[dim]);
    return flatten(relative, shape);
  }
};

Block either(Expr condition, const std::function<Block()>& then,
             const std::function<Block()>& otherwise) {
  if (condition.is_literal()) return condition.is_true() ? then() : otherwise();
  return {If{condition, then(), otherwise()}};
}

/// Whether a result is too large for the caches to keep until it is read, and is written in whole
/// lines. Of results with symbolic sizes, only outputs are worth a test at each store.
Expr should_stream(Tensor result, bool is_output, const target::Cpu& cpu) {
  const int bytes = size_of(result.dtype());
  if (result.rank() == 0 || bytes != size_of(DType::F32)) return boolean(false);
  const Expr streams = (product(result.shape()) * bytes > cpu.shared_bytes() / 2) &
                       eq(result.shape().back() * bytes % target::kCacheLine, 0);
  return streams.is_literal() || is_output ? streams : boolean(false);
}

/// A softmax's exponent is never positive. Saying so makes its exponential shorter.
Expr formula_of(Tensor tensor) {
  const Exprs axes = loop_axes(tensor);
  Substitution shorter;
  for (Expr e : find_all(tensor.body(), Op::Exp)) {
    if (std::ranges::any_of(axes, [&](Expr key) { return match_power(e, key).has_value(); }))
      shorter[e] = exp(-abs(e.arg(0)));
  }
  return shorter.empty() ? tensor.body() : substitute(tensor.body(), shorter);
}

/// A kernel to schedule, and what all its size cases share.
struct Job {
  const fuse::Kernel& kernel;
  const PointerOf& pointer_of;
  /// Whether the root's stores bypass the caches.
  Expr streams;
  RegisterTiles& tiles;
  const target::Cpu& cpu;
};

/// Builds one Device region: a kernel under one tiling, with some subscripts assumed simpler.
class RegionBuilder {
 public:
  RegionBuilder(const Job& job, TileGrid grid, const Substitution& assumed)
      : kernel_(job.kernel),
        grid_(std::move(grid)),
        assumed_(assumed),
        pointer_of_(job.pointer_of),
        streams_(job.streams),
        context_(kernel_.root().context()),
        tiles_(job.tiles),
        cpu_(job.cpu) {}

  Block build() {
    For tasks = grid_.task_loop();
    for (const fuse::Stage& stage : kernel_.stages) {
      const Expr is_needed = !is_left_unpacked(stage.tensor);
      append(tasks.body,
             either(is_needed, [&] { return when_stale(stage); }, [] { return Block(); }));
    }
    prologue_.emplace_back(std::move(tasks));
    return std::move(prologue_);
  }

 private:
  Expr is_left_unpacked(Tensor panels) const {
    return substitute(fuse::is_left_unpacked(panels, kernel_.stages), assumed_);
  }

  Block when_stale(const fuse::Stage& stage) {
    const Expr key = grid_.reuse_key(stage);
    if (!key.defined()) return compute(stage);
    // This is the stage's place in an outer tile loop, were the tile loops not one thread axis.
    const Expr held = context_.local("held", kIndex);
    prologue_.emplace_back(Let{held, -1, true});
    If stale{.condition = ne(held, key), .then = {Assign{{held}, {key}}}};
    append(stale.then, compute(stage));
    return {std::move(stale)};
  }

  Expr scratch(const char* name, DType dtype, Expr count) {
    const Expr pointer = context_.local(name, pointer_to(dtype));
    prologue_.emplace_back(Allocate{pointer, count, Allocate::Memory::Worker});
    return pointer;
  }

  Buffer in_memory(Tensor tensor) {
    return {pointer_of_(tensor), Exprs(tensor.rank(), 0), tensor.shape()};
  }

  Buffer temporary(Tensor tensor, const std::vector<Window>& windows, int last_multiple) {
    Buffer buffer{.origin = mapped(windows, [](const Window& w) { return w.origin; }),
                  .shape = mapped(windows, [](const Window& w) { return w.capacity; })};
    if (!windows.empty())
      buffer.shape.back() = ceil_div(buffer.shape.back(), last_multiple) * last_multiple;
    buffer.pointer = scratch("tmp", tensor.dtype(), product(buffer.shape));
    return temporaries_[tensor] = buffer;
  }

  Expr with_loads(Expr body) {
    return rewrite(substitute(body, assumed_), [&](Expr e) {
      if (e.op() != Op::Read) return e;
      const Buffer buffer = temporaries_.contains(tensor_of(e)) ? temporaries_.at(tensor_of(e))
                                                                : in_memory(tensor_of(e));
      return as_load(e, buffer.pointer, buffer.index_of(indices_of(e)));
    });
  }

  Block compute(const fuse::Stage& stage) {
    const Tensor tensor = stage.tensor;
    std::vector<Window> windows;
    for (int dim = 0; dim < tensor.rank(); ++dim)
      windows.push_back(grid_.window(stage.spans[dim], tensor.axes()[dim]));
    const auto into = [&](const Buffer& buffer, Expr value) {
      return Assignment{buffer.pointer, buffer.index_of(tensor.axes()), value,
                        mapped(windows, [](const Window& w) { return w.loop; })};
    };
    const auto formula = [&](Expr body, const Buffer& buffer) {
      Assignment assignment = into(buffer, with_loads(body));
      if (tensor == kernel_.root() && !temporaries_.contains(tensor)) assignment.streams = streams_;
      assignment.prefetch = next_tiles_element(stage, windows);
      return loops_of(assignment);
    };

    const auto c = as_packed(tensor);
    if (!c && stage.is_result) return formula(formula_of(tensor), in_memory(tensor));
    if (!c) {
      const Tensor spent = overwritten_by(stage, kernel_.stages);
      if (!spent.defined()) return formula(formula_of(tensor), temporary(tensor, windows, 1));
      return formula(formula_of(tensor), temporaries_[tensor] = Buffer(temporaries_.at(spent)));
    }

    const Buffer sums = temporary(tensor, windows, c->width);
    Block block = either(
        is_left_unpacked(tensor_of(c->b)),
        [&] {
          const Expr plain = substitute(tensor.body(), {{c->b, expand_read(c->b)}});
          return unpacked(*c, into(sums, with_loads(plain)));
        },
        [&] { return in_register_tiles(*c, into(sums, {}), windows); });
    if (stage.is_result) {
      Assignment copy = into(in_memory(tensor), with_loads(tensor(tensor.axes())));
      if (tensor == kernel_.root()) copy.streams = streams_;
      schedule_map(block, copy, cpu_);
    }
    return block;
  }

  Block loops_of(const Assignment& assignment) const {
    if (const auto window = schedule_window(assignment, cpu_)) return *window;
    Block block;
    if (assignment.value.op() == Op::Reduce) {
      schedule_reduction(block, assignment, cpu_);
    } else if (shortcut_of(assignment.value)) {
      schedule_shortcut(block, assignment, cpu_);
    } else {
      schedule_map(block, assignment, cpu_);
    }
    return block;
  }

  /// A vector has schedules of its own, so an axis that is known to have one position goes.
  Block unpacked(const PackedContraction& c, const Assignment& sums) const {
    const auto given = [&](const Substitution& sizes) {
      Assignment fewer = sums;
      Expr is_in_tile = boolean(true);
      fewer.value = substitute(fewer.value, sizes);
      std::erase_if(fewer.loops, [&](const Loop& loop) {
        if (substitute(extent_of(loop.axis), sizes) != Expr(1)) return false;
        is_in_tile = is_in_tile & (loop.length() > 0);
        fewer.index = substitute(fewer.index, {{loop.axis, 0}});
        fewer.value = substitute(fewer.value, {{loop.axis, 0}});
        return true;
      });
      return either(is_in_tile, [&] { return loops_of(fewer); }, [] { return Block(); });
    };
    Substitution one_column = assumed_;
    one_column[extent_of(c.column)] = 1;
    return either(
        substitute(fuse::has_one_column(c), assumed_), [&] { return given(one_column); },
        [&] { return given(assumed_); });
  }

  Block in_register_tiles(const PackedContraction& c, const Assignment& sums,
                          const std::vector<Window>& windows) {
    Expr rows = 1;
    for (const Window& window : windows) {
      if (contains(c.rows, window.loop.axis)) rows = rows * window.capacity;
    }
    Exprs b{with_loads(c.b)};
    for (Expr parameter : c.parameters) b.push_back(with_loads(parameter));
    Block block;
    schedule_contraction(block, {sums, c, with_loads(c.a), b, rows},
                         std::bind_front(&RegionBuilder::scratch, this), tiles_, cpu_);
    return block;
  }

  /// A map whose arithmetic takes longer than its operand does to arrive leaves memory idle, and
  /// meanwhile the next tile's rows can be fetched. This is the address to ask for beside each
  /// element, if there is one.
  Expr next_tiles_element(const fuse::Stage& stage, const std::vector<Window>& windows) {
    const Tensor tensor = stage.tensor;
    if (is_reduction(tensor) || tensor.rank() < 2 || !stage.spans.back().is_whole()) return {};
    const double arithmetic = target::map_cycles(cpu_, cost_of(usual_form(tensor.body())));
    for (Tensor operand : tensor.operands()) {
      const int bytes = size_of(operand.dtype());
      const bool is_large = hinted(product(operand.shape())) * bytes > cpu_.l2_bytes;
      if (!is_large || kernel_.computes(operand) || operand.shape() != tensor.shape() ||
          arithmetic < bytes * cpu_.cycles.shared_byte)
        continue;
      const Expr tile = product(mapped(windows, [](const Window& w) { return w.capacity; }));
      return address(pointer_of_(operand), flatten(tensor.axes(), tensor.shape()) + tile);
    }
    return {};
  }

  const fuse::Kernel& kernel_;
  TileGrid grid_;
  const Substitution& assumed_;
  const PointerOf& pointer_of_;
  Expr streams_;
  Context& context_;
  RegisterTiles& tiles_;
  const target::Cpu& cpu_;
  Block prologue_;
  std::unordered_map<Tensor, Buffer> temporaries_;
};

/// What makes a kernel's vectors contiguous: that the sizes which might broadcast along them don't.
struct NoBroadcast {
  Expr condition = boolean(true);
  Substitution assumed;
};

NoBroadcast no_broadcast(const fuse::Kernel& kernel) {
  NoBroadcast fast;
  for (const fuse::Stage& stage : kernel.stages) {
    for (Expr read : reads_in(stage.tensor.body())) {
      if (tensor_of(read).rank() == 0) continue;
      const Expr index = indices_of(read).back();
      if (index.op() != Op::Min) continue;
      const int side = is_var(index.arg(0), VarKind::Axis) ? 0 : 1;
      const Expr axis = index.arg(side);
      const Expr limit = index.arg(1 - side);
      if (!is_var(axis, VarKind::Axis) || !is_uniform(limit)) continue;
      fast.condition = fast.condition & (extent_of(axis) <= limit + 1);
      fast.assumed[index] = axis;
    }
  }
  return fast;
}

/// A kernel's tree of size conditions.
struct SizeCases : Job {
  const std::vector<fuse::SizeCase>& cases = kernel.solved_as<fuse::Tilings>()->cases;

  Block all() const {
    const NoBroadcast fast = no_broadcast(kernel);
    return either(
        fast.condition, [&] { return from(0, fast.assumed); },
        [&] { return from(cases.size() - 1, {}); });
  }

  Block from(size_t first, const Substitution& assumed) const {
    const fuse::SizeCase& own = cases[first];
    const fuse::SizeCase& last = cases.back();
    Substitution with_ones = assumed;
    for (const Expr symbol : own.ones) with_ones[symbol] = 1;
    const auto region = [&](const target::Tiling& tiling, const Substitution& known) {
      TileGrid grid(kernel.root(), tiling, own, *fuse::allowed_cuts(kernel.stages));
      return Block{Device{RegionBuilder(*this, std::move(grid), known).build()}};
    };
    if (first + 2 == cases.size() && own.ones.empty() &&
        can_shrink(kernel.root(), last.tiling, own.tiling))
      return region(last.tiling, assumed);
    return either(
        own.condition, [&] { return region(own.tiling, with_ones); },
        [&] { return from(first + 1, assumed); });
  }
};

/// Schedules each form of kernel once, and gives those like it a copy with their own pointers.
class Formulas {
 public:
  Formulas(const Graph& graph, RegisterTiles& tiles, const target::Cpu& cpu)
      : outputs_(mapped(graph.outputs, [](const Output& output) { return output.tensor; })),
        tiles_(tiles),
        cpu_(cpu) {}

  Block operator()(const fuse::Kernel& kernel, const PointerOf& pointer_of) {
    fuse::Form form = likeness_.form_of(kernel.stages);
    const bool is_output = contains(outputs_, kernel.root());
    form.key.push_back(is_output ? 1 : 0);
    const auto [entry, is_new] = by_form_.try_emplace(form.key);
    Scheduled& first = entry->second;
    if (is_new) {
      const PointerOf noting = [&](Tensor tensor) {
        return first.pointers[position_of(form.tensors, tensor)] = pointer_of(tensor);
      };
      const Expr streams = should_stream(kernel.root(), is_output, cpu_);
      return first.body = SizeCases{{kernel, noting, streams, tiles_, cpu_}}.all();
    }
    Substitution renamed;
    for (const auto& [position, pointer] : first.pointers)
      renamed[pointer] = pointer_of(form.tensors[position]);
    Block body = first.body;
    transform_exprs(body, [&](Expr e) { return substitute(e, renamed); });
    return body;
  }

 private:
  struct Scheduled {
    Block body;
    std::map<int, Expr> pointers;  ///< By position in the form.
  };

  Tensors outputs_;
  RegisterTiles& tiles_;
  const target::Cpu& cpu_;
  fuse::Likeness likeness_;
  std::map<std::vector<int>, Scheduled> by_form_;
};

}  // namespace

Schedule schedule_for_cpu(const fuse::Plan& plan, const target::Cpu& cpu) {
  RegisterTiles tiles(*plan.graph.context, cpu);
  const auto indexed = [&](const Operation& operation, const Exprs& operands,
                           const Exprs& results) {
    return schedule_indexed(operation, operands, results, cpu);
  };
  Schedule schedule = schedule_steps(plan, {Formulas(plan.graph, tiles, cpu), indexed});
  schedule.shared = tiles.functions();
  return schedule;
}

}  // namespace plait::schedule

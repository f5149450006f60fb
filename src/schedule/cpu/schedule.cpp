#include "schedule/cpu/schedule.hpp"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "base/support.hpp"
#include "fuse/cpu/bounds.hpp"
#include "fuse/cpu/likeness.hpp"
#include "ir/algebra.hpp"
#include "ir/look_up.hpp"
#include "ir/shortcut.hpp"
#include "ir/softmax.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/contraction.hpp"
#include "schedule/cpu/indexed.hpp"
#include "schedule/cpu/paired.hpp"
#include "schedule/cpu/ranges.hpp"
#include "schedule/cpu/read_ahead.hpp"
#include "schedule/cpu/shortcut.hpp"
#include "schedule/cpu/small_loops.hpp"
#include "schedule/cpu/tile_grid.hpp"
#include "schedule/cpu/vector.hpp"
#include "schedule/cpu/window.hpp"
#include "schedule/steps.hpp"
#include "target/cpu/look_ups.hpp"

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
  const Ranges& ranges;
  const PointerOf& pointer_of;
  /// Whether the root's stores bypass the caches.
  Expr streams;
  bool is_in_loop;
  RegisterTiles& tiles;
  const target::Cpu& cpu;
};

/// Builds one Device region: a kernel under one tiling, with some subscripts assumed simpler.
class RegionBuilder {
 public:
  RegionBuilder(const Job& job, TileGrid grid, const Substitution& assumed)
      : kernel_(job.kernel),
        ranges_(job.ranges),
        grid_(std::move(grid)),
        assumed_(assumed),
        pointer_of_(job.pointer_of),
        streams_(job.streams),
        is_in_loop_(job.is_in_loop),
        context_(kernel_.root().context()),
        tiles_(job.tiles),
        cpu_(job.cpu) {}

  Block build() {
    streams_ = let(prologue_, "streams", streams_);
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
    Shape room = mapped(windows, std::mem_fn(&Window::share));
    if (!windows.empty())
      room.back() = buffer.shape.back() = ceil_div(room.back(), last_multiple) * last_multiple;
    buffer.pointer = scratch("tmp", tensor.dtype(), product(room));
    return temporaries_[tensor] = buffer;
  }

  /// Whether data picks an element out of a short row, of which the buffer holds all. A sum is left
  /// as it is, since an axis in it may make the load contiguous.
  bool looks_up(Expr read, const Buffer& buffer) const {
    if (buffer.shape.empty()) return false;
    const Expr position = indices_of(read).back();
    return position.node().reads && position.op() != Op::Add && buffer.origin.back() == Expr(0) &&
           target::is_permuted(cpu_, read.dtype(), buffer.shape.back().integer().value_or(0));
  }

  Expr with_loads(Expr body) {
    return rewrite(substitute(body, assumed_), [&](Expr e) {
      if (e.op() != Op::Read) return e;
      const Buffer buffer = temporaries_.contains(tensor_of(e)) ? temporaries_.at(tensor_of(e))
                                                                : in_memory(tensor_of(e));
      Exprs indices = indices_of(e);
      if (looks_up(e, buffer)) indices.back() = in_row(indices.back(), buffer.shape.back().bits());
      return as_load(e, buffer.pointer, buffer.index_of(indices));
    });
  }

  /// The part of a stage that a tile computes.
  struct Region {
    std::vector<Window> windows;
    /// Where only a range of a reduction's terms matter: its axes, and new ones over just those.
    Substitution axes;
    /// The old axes, in terms of the new.
    Substitution terms;
  };

  Region region_of(Block& block, const fuse::Stage& stage) {
    Region region;
    for (int dim = 0; dim < stage.tensor.rank(); ++dim)
      region.windows.push_back(grid_.window(stage.spans[dim], stage.tensor.axes()[dim]));
    Loops loops = mapped(region.windows, std::mem_fn(&Window::loop));
    const auto loaded = std::bind_front(&RegionBuilder::with_loads, this);
    for (const Loop& range : ranges_.narrow(block, stage.tensor, loops, loaded)) {
      region.axes[range.axis] = context_.axis(range.length());
      region.terms[range.axis] = range.begin + region.axes[range.axis];
    }
    for (size_t dim = 0; dim < loops.size(); ++dim) region.windows[dim].loop = loops[dim];
    return region;
  }

  static Expr within(const Region& region, Expr formula) {
    if (region.axes.empty()) return formula;
    Reduction fold = reduction_of(formula);
    fold.axes = mapped(fold.axes, [&](Expr axis) { return substitute(axis, region.axes); });
    fold.values = mapped(fold.values, [&](Expr term) { return substitute(term, region.terms); });
    return reduce(fold);
  }

  Block compute(const fuse::Stage& stage) {
    Block block;
    const Region region = region_of(block, stage);
    append(block, compute_over(region, stage));
    return block;
  }

  Block compute_over(const Region& region, const fuse::Stage& stage) {
    const Tensor tensor = stage.tensor;
    const std::vector<Window>& windows = region.windows;
    const auto into = [&](const Buffer& buffer, Expr value) {
      return Assignment{buffer.pointer, buffer.index_of(tensor.axes()), value,
                        mapped(windows, [](const Window& w) { return w.loop; })};
    };
    const auto formula = [&](Expr body, const Buffer& buffer) {
      Assignment assignment = into(buffer, with_loads(within(region, body)));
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
          return unpacked(*c, into(sums, with_loads(within(region, plain))));
        },
        [&] { return in_register_tiles(*c, into(sums, {}), region, stage); });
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

  Block in_register_tiles(PackedContraction c, const Assignment& sums, const Region& region,
                          const fuse::Stage& stage) {
    const Expr panel_depth = volume(c.depth);
    for (Exprs* axes : {&c.depth, &c.block})
      *axes = mapped(*axes, [&](Expr axis) { return substitute(axis, region.axes); });
    for (Expr* read : {&c.a, &c.b, &c.weight}) *read = substitute(*read, region.terms);
    Expr rows = 1;
    for (const Window& window : region.windows) {
      if (contains(c.rows, window.loop.axis)) rows = rows * window.share;
    }
    Exprs b{with_loads(c.b)};
    for (Expr parameter : c.parameters) b.push_back(with_loads(parameter));
    const Tensor panels = tensor_of(c.b);
    const bool stays_cached =
        is_in_loop_ && proves(product(panels.shape()) * size_of(panels.dtype()) <= cpu_.l2_bytes);
    Block block;
    PackedSum sum{sums, c, with_loads(c.a), b, rows, panel_depth, stays_cached};
    if (c.layout == Packing::Layout::Paired) sum.scaled = scaled_rows(sum, stage);
    if (c.a_scale.defined()) sum.a_scale = with_loads(c.a_scale);
    schedule_contraction(block, sum, std::bind_front(&RegionBuilder::scratch, this), tiles_, cpu_);
    return block;
  }

  /// Products of the same rows share a copy, and so do consecutive tasks.
  ScaledRows scaled_rows(const PackedSum& sum, fuse::Stage stage) {
    Exprs rows{sum.axes.a};
    append(rows, sum.axes.depth);
    bool has_ranges = false;
    for (size_t dim = 0; dim + 1 < sum.target.loops.size(); ++dim) {
      const Loop& loop = sum.target.loops[dim];
      const Loop whole = grid_.window(stage.spans[dim], loop.axis).loop;
      has_ranges |= loop.begin != whole.begin || loop.end != whole.end;
      append(rows, Exprs{loop.axis, loop.begin, loop.end});
    }
    const auto same = std::ranges::find(scaled_, rows, &std::pair<Exprs, ScaledRows>::first);
    if (same != scaled_.end()) return same->second;

    stage.spans.back() = {};
    const Expr key = has_ranges ? Expr() : grid_.reuse_key(stage);
    const ScaledRows scaled{
        scratch("scaled", DType::F32, sum.most_rows * scaled_row_size(sum.panel_depth)),
        context_.local("held", kIndex), key.defined() ? key : grid_.task()};
    prologue_.emplace_back(Let{scaled.held, -1, true});
    return scaled_.emplace_back(rows, scaled).second;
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
  const Ranges& ranges_;
  TileGrid grid_;
  const Substitution& assumed_;
  const PointerOf& pointer_of_;
  Expr streams_;
  bool is_in_loop_;
  Context& context_;
  RegisterTiles& tiles_;
  const target::Cpu& cpu_;
  Block prologue_;
  std::unordered_map<Tensor, Buffer> temporaries_;
  std::vector<std::pair<Exprs, ScaledRows>> scaled_;
};

/// A subscript along a kernel's vectors, of an axis whose size may be 1 and so broadcast.
struct MayBroadcast {
  Expr index;
  Expr axis;
  Expr last;  ///< The operand's last position.
};

std::vector<MayBroadcast> open_broadcasts(const fuse::Kernel& kernel) {
  std::vector<MayBroadcast> all;
  for (const fuse::Stage& stage : kernel.stages) {
    for (Expr read : reads_in(stage.tensor.body())) {
      if (tensor_of(read).rank() == 0) continue;
      const Expr index = indices_of(read).back();
      if (index.op() != Op::Min) continue;
      const int side = is_var(index.arg(0), VarKind::Axis) ? 0 : 1;
      if (is_var(index.arg(side), VarKind::Axis) && is_uniform(index.arg(1 - side)))
        all.push_back({index, index.arg(side), index.arg(1 - side)});
    }
  }
  return all;
}

/// What makes a kernel's vectors contiguous or uniform.
struct Broadcasting {
  Expr condition = boolean(true);
  Substitution assumed;
};

/// That the operands which end at `last` broadcast, and no others do.
Broadcasting only(const std::vector<MayBroadcast>& all, Expr last) {
  Broadcasting one;
  for (const MayBroadcast& each : all) {
    const bool does = each.last == last;
    one.condition = one.condition & (does ? eq(last, 0) : extent_of(each.axis) <= each.last + 1);
    one.assumed[each.index] = does ? Expr(0) : each.axis;
  }
  return one;
}

/// A kernel's tree of size conditions.
struct SizeCases : Job {
  const std::vector<fuse::SizeCase>& cases = kernel.solved_as<fuse::Tilings>()->cases;

  Block all() const {
    const std::vector<MayBroadcast> open = open_broadcasts(kernel);
    const Broadcasting none = only(open, {});
    return either(
        none.condition, [&] { return from(0, none.assumed); }, [&] { return broadcasting(open); });
  }

  /// A kernel that is short to compile has code for each operand that may broadcast by itself.
  Block broadcasting(const std::vector<MayBroadcast>& open) const {
    constexpr size_t kMostCases = 2;
    Exprs lasts;
    for (const MayBroadcast& each : open) add_unique(lasts, each.last);
    Block block = from(cases.size() - 1, {});
    if (lasts.size() > kMostCases || kernel.stages.size() > 1) return block;
    for (const Expr last : lasts) {
      const Broadcasting one = only(open, last);
      block = either(
          one.condition, [&] { return from(cases.size() - 1, one.assumed); },
          [&] { return block; });
    }
    return block;
  }

  Block from(size_t first, const Substitution& assumed) const {
    const fuse::SizeCase& own = cases[first];
    const fuse::SizeCase& last = cases.back();
    Substitution with_ones = assumed;
    for (const Expr symbol : own.ones) with_ones[symbol] = 1;
    const auto region = [&](const target::Tiling& tiling, const Substitution& known) {
      TileGrid grid(kernel, tiling, own, cpu.threads);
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
  Formulas(const fuse::Plan& plan, RegisterTiles& tiles, const target::Cpu& cpu)
      : outputs_(mapped(plan.graph.outputs, [](const Output& output) { return output.tensor; })),
        tiles_(tiles),
        cpu_(cpu) {
    find_loops(plan);
  }

  Block operator()(const fuse::Kernel& kernel, const PointerOf& pointer_of) {
    fuse::Form form = likeness_.form_of(kernel.stages);
    const bool is_output = contains(outputs_, kernel.root());
    const bool is_in_loop = contains(in_loops_, &kernel);
    form.key.push_back((is_output ? 1 : 0) + (is_in_loop ? 2 : 0));
    const auto [entry, is_new] = by_form_.try_emplace(form.key);
    Scheduled& first = entry->second;
    if (is_new) {
      const PointerOf noting = [&](Tensor tensor) {
        return first.pointers[position_of(form.tensors, tensor)] = pointer_of(tensor);
      };
      const Expr streams = should_stream(kernel.root(), is_output, cpu_);
      const Ranges ranges(kernel.stages);
      return first.body =
                 SizeCases{{kernel, ranges, noting, streams, is_in_loop, tiles_, cpu_}}.all();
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

  void find_loops(const fuse::Plan& plan) {
    for (const fuse::Kernel& kernel : plan.kernels) {
      for (const fuse::Plan& body : kernel.bodies) {
        if (kernel.operation()->as<ir::Loop>()) {
          collect_kernels(body, in_loops_);
        } else {
          find_loops(body);
        }
      }
    }
  }

  Tensors outputs_;
  std::vector<const fuse::Kernel*> in_loops_;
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
  const auto is_small = [&](const fuse::Plan& body, Region&, const PointerOf&) {
    return is_small_body(body, cpu);
  };
  Schedule schedule = schedule_steps(plan, {Formulas(plan, tiles, cpu), indexed, is_small});
  plan_reading_ahead(schedule.main, plan, cpu);
  schedule.shared = tiles.functions();
  return schedule;
}

}  // namespace plait::schedule

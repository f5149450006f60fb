#include "schedule/trainium/writer.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/trainium/on_chip.hpp"
#include "ir/traverse.hpp"

namespace plait::schedule::tile {

using namespace ir;
using namespace ir::tile;

namespace {

/// What any instruction takes, however small its tile.
constexpr double kIssueCycles = 100;
/// A batch has the hint 1, at which no layout would look better than another.
constexpr int64_t kLeastTypicalSize = 4;
/// The bytes of each partition that lists leave for the tiles being worked on.
constexpr int64_t kWorkingBytes = 32 << 10;

}  // namespace

Expr Cut::blocks() const { return ceil_div(extent_of(axis), step); }

bool Cut::is_whole() const { return step > 1 && range_of(extent_of(axis)).high <= step; }

const Cut* Layout::find(Expr axis) const {
  if (rows && rows->axis == axis) return &*rows;
  const auto found = std::ranges::find(columns, axis, &Cut::axis);
  return found == columns.end() ? nullptr : &*found;
}

Expr Tile::first(Expr count) const {
  if (runs.empty()) return count == rows ? base : slice(base, 0, count, 0, width);
  if (runs.size() == 1 && runs[0].stride == Expr(1))
    return slice(base, 0, count, offset, runs[0].count);
  std::vector<Run> all{{width, count}};
  append(all, runs);
  return pattern(base, all, offset);
}

Block Writer::finish() {
  append(views_, scopes_.front().block);
  return std::move(views_);
}

double Writer::typical(Expr size) const {
  if (size.is_literal()) return size.real();
  const auto of = [&](size_t position) { return typical(size.arg(position)); };
  double total = size.op() == Op::Mul ? 1 : 0;
  switch (size.op()) {
    case Op::Var:
      if (is_var(size, VarKind::Symbol)) return std::max(context_.hint(size), kLeastTypicalSize);
      return typical_.contains(size) ? typical_.at(size) : 0;
    case Op::Add:
    case Op::Mul:
      for (Expr arg : size.args())
        total = size.op() == Op::Mul ? total * typical(arg) : total + typical(arg);
      return total;
    case Op::Cast: return kLeastTypicalSize;  // Of arithmetic that is not on indices.
    case Op::Min: return std::min(of(0), of(1));
    case Op::FloorDiv: return std::max(std::floor(of(0) / std::max(of(1), 1.0)), 1.0);
    case Op::FloorMod: return std::min(of(0), of(1) / 2);
    default: return std::max(of(size.args().size() - 2), of(size.args().size() - 1));
  }
}

void Writer::loops(const Cuts& cuts, const Code& body) {
  loops_from(filtered(cuts, [](const Cut& cut) { return !cut.is_whole(); }), 0, body);
}

void Writer::loops_from(const Cuts& cuts, size_t rank, const Code& body) {
  if (rank == cuts.size()) return body();
  const Cut& cut = cuts[rank];
  const Expr count = cut.blocks();
  const char* name = std::array{"i", "j", "k", "l", "m", "n"}[(scopes_.size() - 1) % 6];
  scopes_.push_back({.cut = cut,
                     .counter = context_.local(name, kIndex, 0, count),
                     .rank = rank,
                     .trips = scopes_.back().trips * std::max(typical(count), 1.0)});
  const Expr length = block_length((std::string(name) + "_size").c_str(), extent_of(cut.axis),
                                   cut.step, scopes_.back().counter);
  scopes_.back().length = length;
  loops_from(cuts, rank + 1, body);
  Scope done = std::move(scopes_.back());
  scopes_.pop_back();
  add(For{done.counter, 0, count, std::move(done.block)});
  scopes_.back().kept.insert(done.filling.begin(), done.filling.end());
}

Expr Writer::block_length(const char* name, Expr extent, int64_t step, Expr counter) {
  if (exact_quotient(extent, step)) return step;
  const Expr length = context_.local(name, kIndex, 1, step + 1);
  add(Let{length, min(step, extent - counter * step)});
  const double total = std::max(typical(extent), 1.0);
  typical_[length] = total / std::ceil(total / static_cast<double>(step));
  return length;
}

size_t Writer::binder_of(Expr axis) const {
  size_t depth = scopes_.size() - 1;
  while (depth > 0 && scopes_[depth].cut.axis != axis) --depth;
  ensure(depth > 0, "a tile needs an axis that no loop runs over");
  return depth;
}

Span Writer::span(const Cut& cut) const {
  if (cut.is_whole()) return {cut.axis, 0, extent_of(cut.axis)};
  const Scope& scope = scopes_[binder_of(cut.axis)];
  ensure(scope.cut == cut, "an axis is cut in two ways");
  return {cut.axis, scope.counter * cut.step, scope.length};
}

Expr Writer::at(Expr e, const std::vector<Span>& spans) const {
  Substitution values;
  for (const Span& known : spans) values[known.axis] = known.begin;
  for (Expr axis : axes_in(e)) {
    if (!values.contains(axis)) values[axis] = span({axis}).begin;
  }
  return substitute(e, values);
}

Expr Writer::step_of(const Cuts& cuts) const {
  Expr step = 0;
  for (const Cut& cut : cuts) {
    if (!cut.is_whole()) step = step * cut.blocks() + scopes_[binder_of(cut.axis)].counter;
  }
  return step;
}

Expr Writer::is_first(const Cuts& cuts) const {
  Expr condition = boolean(true);
  for (const Cut& cut : cuts) {
    if (!cut.is_whole()) condition = condition & eq(scopes_[binder_of(cut.axis)].counter, 0);
  }
  return condition;
}

Block Writer::block_of(const Code& code) {
  Block outer = std::exchange(scopes_.back().block, {});
  code();
  return std::exchange(scopes_.back().block, std::move(outer));
}

void Writer::when(Expr condition, const Code& then, const Code& otherwise) {
  if (condition.is_literal()) return condition.is_true() ? then() : otherwise();
  If choice{condition, block_of(then), block_of(otherwise)};
  add(std::move(choice));
}

void Writer::in_parts(Expr length, int64_t step, const std::function<void(Expr, Expr)>& body) {
  if (range_of(length).high <= step) return body(0, length);
  const Expr count = ceil_div(length, step);
  const Expr counter = context_.local("part", kIndex, 0, count);
  const double trips = scopes_.back().trips;
  scopes_.back().trips *= typical(count);
  Block block =
      block_of([&] { body(counter * step, block_length("part_size", length, step, counter)); });
  scopes_.back().trips = trips;
  add(For{counter, 0, count, std::move(block)});
}

Expr Writer::let(const char* name, Expr value) {
  if (value.args().empty()) return value;
  const Expr var = context_.local(name, kIndex);
  typical_[var] = typical(value);
  add(Let{var, value});
  return var;
}

Expr Writer::view(Expr value) {
  Expr& name = view_names_[value];
  if (!name.defined()) {
    name = context_.local("view", value.type());
    views_.emplace_back(Let{name, value});
  }
  return name;
}

void Writer::emit(const char* name, const Arguments& arguments, double cycles) {
  add(instruction(context_, name, arguments));
  cycles_ += scopes_.back().trips * (kIssueCycles + cycles);
}

Tile Writer::allocate(const char* space, DType dtype, Expr rows, Expr width) {
  const bool in_psum = std::string_view(space) == "psum";
  if (dtype == DType::Bool) dtype = DType::U8;
  const Expr var = context_.local(in_psum ? "p" : "t", pointer_to(dtype));
  add(Let{var, ir::tile::allocate(context_, space, dtype, rows, width)});
  return {var, in_psum, rows, width};
}

Tile Writer::sbuf(DType dtype, Expr rows, Expr width) {
  return allocate("sbuf", dtype, rows, width);
}
Tile Writer::psum(DType dtype, Expr rows, Expr width) {
  return allocate("psum", dtype, rows, width);
}

void Writer::copy(Expr to, Expr from, Expr width) {
  Arguments arguments{{"dst", to}, {"src", from}};
  // The other engines would take 32-bit integers through f32.
  if (is_integer(to.dtype()) && size_of(to.dtype()) == 4 && to.dtype() == from.dtype())
    arguments.emplace_back("engine", setting(context_, "engine.vector"));
  emit("tensor_copy", arguments, typical(width));
}

void Writer::fill(const Tile& tile, Expr scalar) {
  const Expr value = cast(is_float(tile.dtype()) ? DType::F32 : DType::I64, scalar);
  emit("memset", {{"dst", tile.base}, {"value", value}}, typical(tile.width));
}

Tile Writer::plain(const Tile& tile, DType dtype) {
  if (dtype == DType::Bool) dtype = DType::U8;
  if (tile.dtype() == dtype && !tile.in_psum && tile.runs.empty()) return tile;
  const Expr width = tile.runs.empty()
                         ? tile.width
                         : product(mapped(tile.runs, [](const Run& run) { return run.count; }));
  Tile made = sbuf(dtype, tile.rows, width);
  copy(made.base, tile.first(tile.rows), width);
  return made;
}

Tile Writer::transposed(Expr operand, Expr rows, Expr width) {
  const auto transpose = [&](Expr to, Expr from, const char* engine, double cycles) {
    emit("nc_transpose", {{"dst", to}, {"data", from}, {"engine", setting(context_, engine)}},
         cycles);
  };
  if (machine_.transposes_exactly) {
    Tile turned = psum(operand.dtype(), width, rows);
    transpose(turned.base, operand, "engine.tensor", typical(rows) + typical(width));
    return turned;
  }
  Tile turned = sbuf(operand.dtype(), width, rows);
  in_parts(rows, machine_.quadrant, [&](Expr top, Expr height) {
    in_parts(width, machine_.quadrant, [&](Expr left, Expr length) {
      transpose(slice(turned.base, left, length, top, height),
                slice(operand, top, height, left, length), "engine.vector", typical(length));
    });
  });
  return turned;
}

std::vector<size_t> Writer::binders_of(const Layout& layout, const Exprs& axes) const {
  std::vector<size_t> depths{0};
  for (Expr axis : axes) {
    const Cut* cut = layout.find(axis);
    if (cut == nullptr || !cut->is_whole()) add_unique(depths, binder_of(axis));
  }
  std::ranges::sort(depths);
  return depths;
}

size_t Writer::depth_of(const Layout& layout, const Exprs& axes) const {
  return binders_of(layout, axes).back();
}

void Writer::outside(size_t depth, const Code& code) {
  const auto inner = scopes_.begin() + static_cast<ptrdiff_t>(depth) + 1;
  std::vector<Scope> set_aside(std::make_move_iterator(inner),
                               std::make_move_iterator(scopes_.end()));
  scopes_.resize(depth + 1);
  code();
  for (Scope& scope : set_aside) scopes_.push_back(std::move(scope));
}

std::optional<Tile> Writer::find(const Request& request) const {
  const std::vector<size_t> binders = binders_of(request.layout, request.axes);
  for (size_t depth = scopes_.size(); depth-- > 0;) {
    const auto [first, last] = scopes_[depth].kept.equal_range(request.value);
    for (const auto& [value, kept] : std::ranges::subrange(first, last)) {
      const auto is_covered = [&](size_t binder) {
        return binder <= depth || contains(kept.cuts, scopes_[binder].cut);
      };
      if (kept.layout != request.layout || !std::ranges::all_of(binders, is_covered)) continue;
      const auto [rows, width] = request.shape();
      return Tile{kept.cuts.empty() ? kept.base : item(kept.base, step_of(kept.cuts)), kept.in_psum,
                  rows, width};
    }
  }
  return std::nullopt;
}

Tile Writer::obtain(const Request& request, const std::function<Tile()>& make) {
  if (const auto known = find(request)) return *known;
  if (request.is_costly && keep_through_a_loop(request, make)) return *find(request);
  Tile tile;
  outside(depth_of(request.layout, request.axes), [&] {
    tile = make();
    if (!tile.runs.empty()) tile = plain(tile, tile.dtype());
    tile = share(request, tile);
    scopes_.back().kept.emplace(request.value, Kept{request.layout, tile.base, tile.in_psum});
  });
  return tile;
}

Expr Writer::new_list(DType dtype, Block& block) {
  const Expr list = context_.local("kept", pointer_to(dtype));
  block.emplace_back(Let{list, empty_list(context_, dtype)});
  return list;
}

/// Fills a list before the outermost loop that the value does not depend on, if there is room.
bool Writer::keep_through_a_loop(const Request& request, const std::function<Tile()>& make) {
  const std::vector<size_t> binders = binders_of(request.layout, request.axes);
  for (size_t depth = 1; depth < binders.back(); ++depth) {
    if (contains(binders, depth)) continue;
    Cuts cuts;
    Expr bytes = range_of(request.shape().second).high * size_of(request.value.dtype());
    for (size_t binder : binders) {
      if (binder < depth) continue;
      cuts.push_back(scopes_[binder].cut);
      bytes = bytes * cuts.back().blocks();
    }
    if (!may_keep(depth, bytes)) continue;
    outside(depth - 1, [&] {
      Request once = request;
      once.shared_along = {};
      Expr list;
      loops(cuts, [&] {
        const Tile made = obtain(once, make);
        const Tile tile = plain(made, made.dtype());
        list = new_list(tile.dtype(), scopes_[depth - 1].block);
        add(push(list, tile.base));
      });
      scopes_.back().kept.emplace(request.value, Kept{request.layout, list, false, cuts});
    });
    return true;
  }
  return false;
}

/// Where the bytes have no bound, a condition on the sizes will decide whether this code runs.
bool Writer::may_keep(size_t depth, Expr bytes) {
  if (reuse_ == Reuse::Nothing) return false;
  const bool is_wanted = reuse_ == Reuse::Everything || depth > row_depth_;
  const int64_t room = is_wanted ? machine_.sbuf_bytes - kWorkingBytes : machine_.sbuf_bytes / 4;
  const int64_t most = range_of(bytes).high;
  if (most > room - kept_bytes_) return is_wanted && !bytes.is_literal();
  kept_bytes_ += most;
  return true;
}

/// Adds the tile to a list for later loops, if they will want it.
Tile Writer::share(const Request& request, Tile tile) {
  const size_t depth = scopes_.size() - 1;
  if (reuse_ == Reuse::Nothing || depth == 0 ||
      !contains(request.shared_along, scopes_[depth].cut.axis))
    return tile;
  const size_t outermost = depth - scopes_[depth].rank;
  const std::vector<size_t> binders = binders_of(request.layout, request.axes);
  Cuts cuts;
  for (size_t loop = outermost; loop <= depth; ++loop) {
    if (!contains(binders, loop)) return tile;
    cuts.push_back(scopes_[loop].cut);
  }
  tile = plain(tile, tile.dtype());
  const Expr list = new_list(tile.dtype(), scopes_[outermost - 1].block);
  add(push(list, tile.base));
  scopes_[outermost].filling.emplace_back(request.value, Kept{request.layout, list, false, cuts});
  return tile;
}

}  // namespace plait::schedule::tile

// Maps: vectors along the last axis, which is contiguous in what is stored. A load that is
// contiguous along another axis instead is taken a square at a time, and transposed in registers.
#include <algorithm>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/traverse.hpp"
#include "schedule/cpu/short_rows.hpp"
#include "schedule/cpu/shuffles.hpp"
#include "schedule/cpu/vector.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

constexpr int kFloatsInLine = target::kCacheLine / sizeof(float);

/// The loads that step by one along `across`, and by more along `last`.
Exprs crosswise_loads(const Exprs& exprs, Expr across, Expr last) {
  return filtered(subexpressions(exprs), [&](Expr e) {
    if (e.op() != Op::Load || e.arg(1).node().reads) return false;
    const Expr step = stride_along(e.arg(1), last);
    return stride_along(e.arg(1), across) == Expr(1) && step.defined() && step != Expr(0) &&
           step != Expr(1);
  });
}

/// Of an element of those loads that have no guard.
int narrowest_bytes(const Exprs& exprs, Expr across, Expr last) {
  int bytes = target::kCacheLine;
  for (Expr load : crosswise_loads(exprs, across, last)) {
    if (load.arg(2).is_true()) bytes = std::min(bytes, size_of(load.dtype()));
  }
  return bytes;
}

/// Of an element of the values that change along an axis.
int widest_bytes(Expr value, Expr axis) {
  int bytes = size_of(value.dtype());
  for (Expr e : subexpressions({value})) {
    if (e.op() == Op::Load || e.type().is_index()) continue;
    for (Expr arg : e.args()) {
      if (size_of(arg.dtype()) > bytes && depends_on(arg, axis)) bytes = size_of(arg.dtype());
    }
  }
  return bytes;
}

class MapScheduler {
 public:
  MapScheduler(Expr pointer, Expr streams, const target::Cpu& cpu)
      : pointer_(pointer), streams_(streams), context_(*pointer.context()), cpu_(cpu) {}

  /// `exprs` are the index to store at, the value, and perhaps an address to prefetch.
  void run(Block& block, Loops loops, const Exprs& exprs) const {
    if (loops.empty()) {
      store(block, exprs, boolean(true));
      return;
    }
    const int lanes = lanes_for(exprs, cpu_);
    if (const auto rows = ShortRows::find(loops, exprs, pointer_.dtype(), cpu_)) {
      loops.resize(loops.size() - rows->loops().size());
      with_unrolled(block, loops, rows->loops(), exprs,
                    [&](Block& step, Expr axis, const Exprs& at, const Vector& vector) {
                      rows->store(step, pointer_, at, axis, vector);
                    });
      return;
    }
    const Loop last = loops.back();
    const auto channels = std::ranges::find_if(loops, [&](const Loop& loop) {
      return interleaves(exprs, last, loop, lanes - 1) && !proves(last.length() < lanes) &&
             loop.end.bits() * cost_of(exprs[1]) <= kMostUnrolledOperations;
    });
    if (channels != loops.end()) {
      const Loop planes = *channels;
      loops.erase(channels);
      with_unrolled(block, loops, {planes}, exprs,
                    std::bind_front(&MapScheduler::store_planes, this, planes));
      return;
    }
    loops.pop_back();
    const auto across = std::ranges::find_if(loops, [&](const Loop& loop) {
      const bool has_squares =
          lanes > 1 && !proves(loop.length() < lanes) && !proves(last.length() < lanes);
      return has_squares && !crosswise_loads(exprs, loop.axis, last.axis).empty();
    });
    if (across == loops.end()) {
      loops.push_back(last);
      in_rows(block, loops, exprs);
      return;
    }
    const Loop second = *across;
    loops.erase(across);
    nest(block, loops, {second.axis, last.axis}, exprs, [&](Block& body, const Exprs& at) {
      for_each_piece(second, {last.axis}, at, [&](const Loop& piece, const Exprs& in_piece) {
        const int side = target::kCacheLine / narrowest_bytes(in_piece, piece.axis, last.axis);
        const auto is_long = [&](const Loop& loop) {
          return hinted(extent_of(loop.axis)) >= 4 * side && !proves(loop.length() < side);
        };
        if (side > kFloatsInLine && is_long(second) && is_long(last)) {
          narrow_plane(body, piece, last, in_piece, side);
        } else {
          plane(body, streams_.is_false() ? piece : in_lines(body, piece, last, in_piece), last,
                in_piece);
        }
      });
    });
  }

 private:
  /// Takes the axis and the expressions of the piece that the vector is in.
  using VectorBody = std::function<void(Block&, Expr, const Exprs&, const Vector&)>;

  void store(Block& block, const Exprs& exprs, Expr active) const {
    if (streams_.is_literal() || !active.is_true() || !exprs[0].type().is_vector()) {
      block.emplace_back(Store{pointer_, exprs[0], exprs[1], active, streams_.is_true()});
      return;
    }
    const Expr value = let(block, "value", exprs[1]);
    block.emplace_back(If{streams_,
                          {Store{pointer_, exprs[0], value, active, true}},
                          {Store{pointer_, exprs[0], value, active, false}}});
  }

  void store_vector(Block& block, const Exprs& exprs, Expr axis, const Vector& vector) const {
    store(block, share_strided_loads(block, vectorized({exprs[0], exprs[1]}, axis, vector)),
          vector.active);
  }

  /// Runs `body` for each whole vector along the last of `loops`, and leaves all of `unrolled` to
  /// it. What is left over goes row by row.
  void with_unrolled(Block& block, Loops loops, const Loops& unrolled, const Exprs& exprs,
                     const VectorBody& body) const {
    const int lanes = lanes_for(exprs, cpu_);
    const Exprs within = mapped(unrolled, [](const Loop& loop) { return loop.axis; });
    const Loop along = loops.back();
    loops.pop_back();
    Exprs inner = within;
    inner.push_back(along.axis);
    const bool is_contiguous = stride_along(exprs[0], along.axis) == Expr(1);
    nest(block, loops, inner, {exprs[0], exprs[1]}, [&](Block& line, const Exprs& at) {
      for_each_piece(along, within, at, [&](const Loop& piece, const Exprs& in_piece) {
        const Expr steps = max(piece.length(), 0) / lanes;
        repeat(line, context_, steps, [&](Block& step, Expr i) {
          body(step, piece.axis, in_piece, {piece.begin + i * lanes, lanes});
        });
        Loops rest = unrolled;
        rest.insert(is_contiguous ? rest.end() : rest.begin(),
                    {piece.axis, piece.begin + steps * lanes, piece.end});
        in_rows(line, rest, in_piece);
      });
    });
  }

  /// A vector in each plane, from one set of loads in which they are interleaved.
  void store_planes(const Loop& planes, Block& block, Expr axis, const Exprs& exprs,
                    const Vector& vector) const {
    Exprs all;
    for (int i = 0; i < planes.end.bits(); ++i) append(all, substituted(exprs, planes.axis, i));
    all = share_strided_loads(block, vectorized(all, axis, vector));
    for (size_t i = 0; i < all.size(); i += 2) store(block, {all[i], all[i + 1]}, vector.active);
  }

  void in_rows(Block& block, const Loops& loops, const Exprs& exprs) const {
    nest(block, {loops.begin(), loops.end() - 1}, {loops.back().axis}, exprs,
         [&](Block& body, const Exprs& at) { row(body, loops.back(), at); });
  }

  /// Whether to store an element twice does no harm. A result may take the place of an operand
  /// that is read at the same index.
  bool may_repeat(const Exprs& exprs) const {
    return std::ranges::none_of(find_all(exprs[1], Op::Load), [&](Expr load) {
      return load.arg(0) == pointer_ || load.arg(1) == exprs[0];
    });
  }

  /// Whether a loop's last vector can overlap the one before it, so that nothing is left over.
  bool overlaps(const Loop& loop, const Exprs& exprs) const {
    const int64_t length = loop.length().integer().value_or(0);
    const int lanes = lanes_for(exprs, cpu_);
    return length > lanes && length % lanes != 0 && may_repeat(exprs);
  }

  /// Runs `body` for each vector along a band of rows, which `within` numbers.
  void for_each_vector(Block& block, const Loop& loop, Expr within, const Exprs& exprs,
                       const VectorBody& body) const {
    for_each_piece(loop, {within}, exprs, [&](const Loop& piece, const Exprs& in_piece) {
      if (overlaps(piece, in_piece)) {
        const int lanes = lanes_for(in_piece, cpu_);
        repeat(block, context_, ceil_div(piece.length(), lanes), [&](Block& step, Expr i) {
          body(step, piece.axis, in_piece,
               {min(piece.begin + i * lanes, piece.end - lanes), lanes});
        });
        return;
      }
      vector_loop(block, piece, 1, in_piece, pointer_.dtype(), cpu_,
                  [&](Block& step, const std::vector<Vector>& vectors) {
                    body(step, piece.axis, in_piece, vectors[0]);
                  });
    });
  }

  void row(Block& block, const Loop& loop, const Exprs& exprs) const {
    const Exprs bounded = with_named_bounds(block, loop, exprs);
    for_each_piece(loop, {}, bounded, [&](const Loop& piece, const Exprs& at) {
      const auto store_all = [&](Block& step, const std::vector<Vector>& vectors) {
        Vector wide = vectors[0];
        wide.width *= static_cast<int>(vectors.size());
        for (int i = 0; at.size() > 2 && wide.width > 1 && i < wide.width; i += kFloatsInLine)
          step.emplace_back(Prefetch{substitute(at[2], {{piece.axis, wide.first + i}})});
        store_vector(step, at, piece.axis, wide);
      };
      vector_loop(block, piece, vectors_at_once(piece, at), at, pointer_.dtype(), cpu_, store_all);
    });
  }

  /// A long chain of operations waits on itself, unless several vectors go through it side by side.
  /// And it takes several vectors of narrow elements to fill a register.
  int vectors_at_once(const Loop& loop, const Exprs& exprs) const {
    constexpr int kMostOperations = 80;
    const int lanes = lanes_for(exprs, cpu_);
    const int cost = cost_of(exprs[1]);
    const auto is_plain = [&](Expr e) {
      if (e.op() == Op::Select) return e.arg(0).node().reads || is_uniform(e.arg(0));
      if (e.op() != Op::Load || !depends_on(e, loop.axis)) return true;
      return e.arg(2).is_true() && stride_along(e.arg(1), loop.axis) == Expr(1);
    };
    const int fitting = size_of(DType::F32) / widest_bytes(exprs[1], loop.axis);
    const bool is_long = cost >= info(Op::Exp).cost;
    if (lanes == 1 || (!is_long && fitting <= 1) || cost > kMostOperations ||
        stride_along(exprs[0], loop.axis) != Expr(1) ||
        !std::ranges::all_of(subexpressions(exprs), is_plain)) {
      return 1;
    }
    if (fitting > 1) return fitting;
    // A vector of doubles is two registers already.
    return exprs[1].dtype() != DType::F64 && exact_quotient(loop.length(), 4 * lanes) ? 4 : 2;
  }

  /// Where the caches hold nothing for long, each line is read and written at one go: in blocks a
  /// line square, along the rows of what is read. Returns what is left of `across`.
  Loop in_lines(Block& block, const Loop& across, const Loop& last, const Exprs& exprs) const {
    constexpr int kSide = kFloatsInLine;
    const auto is_guarded = [](Expr e) { return e.op() == Op::Load && !e.arg(2).is_true(); };
    if (std::ranges::any_of(subexpressions(exprs), is_guarded)) return across;
    const Expr blocks =
        select(streams_ & eq(last.length() % kSide, 0), max(across.length(), 0) / kSide, 0);
    repeat(block, context_, last.length() / kSide, [&](Block& strip, Expr x) {
      repeat(strip, context_, blocks, [&](Block& body, Expr y) {
        square(body, exprs, {across.axis, last.axis},
               {across.begin + y * kSide, last.begin + x * kSide}, kSide);
      });
    });
    return {across.axis, across.begin + blocks * kSide, across.end};
  }

  /// A vector of narrow elements is a small part of a line, so these always go in squares of whole
  /// lines. Then come the strips to the right of those and below them.
  void narrow_plane(Block& block, const Loop& across, const Loop& last, const Exprs& exprs,
                    int side) const {
    const Expr high = max(across.length(), 0) / side;
    const Expr wide = max(last.length(), 0) / side;
    repeat(block, context_, high, [&](Block& band, Expr y) {
      repeat(band, context_, wide, [&](Block& body, Expr x) {
        square(body, exprs, {across.axis, last.axis},
               {across.begin + y * side, last.begin + x * side}, side);
      });
    });
    const Expr bottom = across.begin + high * side;
    plane(block, {across.axis, across.begin, bottom},
          {last.axis, last.begin + wide * side, last.end}, exprs);
    plane(block, {across.axis, bottom, across.end}, last, exprs);
  }

  /// `side` values of each of two axes, from `corner` on.
  void square(Block& block, const Exprs& exprs, const Exprs& axes, const Exprs& corner,
              int side) const {
    const Expr row = context_.local("i", kIndex, 0, side);
    const Expr column = context_.local("i", kIndex, 0, side);
    const Exprs at = mapped(
        exprs, [&](Expr e) { return substitute(e, axes, {corner[0] + row, corner[1] + column}); });
    const Exprs staged = stage_square(block, at, row, column, 0, side);
    const int size = lanes_for(exprs, cpu_);
    const int width =
        exprs[1].op() == Op::Load ? std::max(cpu_.lanes(pointer_.dtype()), size) : size;
    repeat(block, context_, side, [&](Block& line, Expr i) {
      for (int first = 0; first < side; first += width)
        store_vector(line, substituted(staged, row, i), column, {first, std::min(width, side)});
    });
  }

  /// Bands as many rows high as a vector is wide, and then the rows that are left.
  void plane(Block& block, const Loop& across, const Loop& last, const Exprs& exprs) const {
    const int size = lanes_for(exprs, cpu_);
    const bool overlap = overlaps(across, exprs);
    const Expr bands = overlap ? ceil_div(across.length(), size) : max(across.length(), 0) / size;
    repeat(block, context_, bands, [&](Block& band, Expr number) {
      const Expr within = context_.local("i", kIndex, 0, size);
      const Expr top = across.begin + number * size;
      const Exprs in_band =
          substituted(exprs, across.axis, (overlap ? min(top, across.end - size) : top) + within);
      for_each_vector(band, last, within, in_band,
                      [&](Block& step, Expr axis, const Exprs& at, const Vector& vector) {
                        const bool is_square = vector.width == size && vector.active.is_true();
                        if (is_square) prefetch_square(step, at, within, last, axis, vector);
                        const Exprs staged =
                            is_square ? stage_square(step, at, within, axis, vector.first, size)
                                      : at;
                        repeat(step, context_, size, [&](Block& line, Expr i) {
                          store_vector(line, substituted(staged, within, i), axis, vector);
                        });
                      });
    });
    in_rows(block, {{across.axis, across.begin + bands * size, across.end}, last}, exprs);
  }

  /// The processor does not foresee a walk down the columns of a small plane. The next plane most
  /// likely follows it in memory, as the rows of a matrix that is packed into panels do.
  void prefetch_square(Block& block, const Exprs& exprs, Expr within, const Loop& last, Expr axis,
                       const Vector& vector) const {
    const int64_t rows = range_of(last.length()).high;
    for (const Expr source : crosswise_loads(exprs, within, axis)) {
      const int64_t stride = stride_along(source.arg(1), axis).integer().value_or(0);
      const int64_t most = cpu_.l2_bytes / 4 / size_of(source.dtype());
      if (stride <= 0 || rows > most / stride) continue;
      for (int i = 0; i < vector.width; ++i) {
        const Expr index = substitute(source.arg(1), {within, axis}, {0, vector.first + i});
        block.emplace_back(Prefetch{address(source.arg(0), index + rows * stride)});
      }
    }
  }

  /// Transposes a square of each crosswise load onto the stack, with `side` elements from `first`
  /// on. Returns `exprs`, loading from there.
  Exprs stage_square(Block& block, const Exprs& exprs, Expr within, Expr axis, Expr first,
                     int side) const {
    Substitution staged;
    for (Expr source : crosswise_loads(exprs, within, axis)) {
      if (!source.arg(2).is_true()) continue;
      const Expr square = context_.local("square", pointer_to(source.dtype()));
      block.emplace_back(Allocate{square, side * side, Allocate::Memory::Stack});
      const int width = std::min(cpu_.lanes(source.dtype()), side);
      const int size = transposed_at_once(source.dtype(), width);
      const int parts = side / width;
      repeat(block, context_, parts * (side / size), [&](Block& body, Expr part) {
        const Expr top = part % parts * width;
        const Expr left = part / parts * size;
        Exprs rows;
        for (int i = 0; i < size; ++i) {
          rows.push_back(let(
              body, "row",
              substitute(source, {within, axis}, {top + context_.lane(width), first + left + i})));
        }
        transpose(body, rows);
        for (int i = 0; i < width; ++i) {
          body.emplace_back(Store{square, (top + i) * side + left + context_.lane(size),
                                  lanes_from(rows[i % size], i / size * size, size)});
        }
      });
      staged[source] = load(square, within * side + axis - first);
    }
    return mapped(exprs, [&](Expr e) { return substitute(e, staged); });
  }

  Expr pointer_;
  Expr streams_;
  Context& context_;
  const target::Cpu& cpu_;
};

/// A copy whose rows fit in an integer, as complex numbers and RGBA pixels do, moves each as one.
void copy_rows_whole(Block& block, Assignment& copy, Exprs& exprs) {
  const Expr source = exprs[1];
  if (copy.loops.size() < 2 || source.op() != Op::Load || !source.arg(2).is_true()) return;
  const Loop row = copy.loops.back();
  const int64_t bytes = row.end.integer().value_or(0) * size_of(source.dtype());
  if (!row.is_whole() || (bytes != 2 && bytes != 4 && bytes != 8)) return;
  const auto to = exact_quotient(exprs[0] - row.axis, row.end);
  const auto from = exact_quotient(source.arg(1) - row.axis, row.end);
  if (!to || !from || depends_on(*to, row.axis) || depends_on(*from, row.axis)) return;

  const auto retyped = [&](Expr pointer) {
    const DType dtype = bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::U64;
    const Expr rows = pointer.context()->local("rows", pointer_to(dtype));
    block.emplace_back(Let{rows, pointer});
    return rows;
  };
  copy.pointer = retyped(copy.pointer);
  copy.loops.pop_back();
  exprs = {*to, load(retyped(source.arg(0)), *from)};
}

}  // namespace

void schedule_map(Block& block, Assignment assignment, const target::Cpu& cpu) {
  Exprs exprs{assignment.index, assignment.value};
  if (assignment.prefetch.defined()) exprs.push_back(assignment.prefetch);
  merge_loops(assignment.loops, exprs);
  copy_rows_whole(block, assignment, exprs);
  MapScheduler(assignment.pointer, assignment.streams, cpu)
      .run(block, std::move(assignment.loops), exprs);
}

}  // namespace plait::schedule

#include "schedule/gpu/tile.hpp"

#include <numeric>

#include "base/support.hpp"
#include "ir/builtin.hpp"

namespace plait::schedule::gpu {

using namespace ir;
using target::Coordinate;
using target::Digit;

namespace {

enum GridAxis : uint8_t { kColumns, kRows, kDepth };

Expr value_of(const Coordinate& coordinate, Expr lane, Expr slot) {
  Expr value = 0;
  for (const Digit& digit : coordinate)
    value = value +
            (digit.of == Digit::Of::Lane ? lane : slot) / digit.divisor % digit.count * digit.step;
  return value;
}

/// The values that a coordinate takes over the lanes, or over one lane's slots.
int count_of(const Coordinate& coordinate, Digit::Of of) {
  int count = 1;
  for (const Digit& digit : coordinate) count *= digit.of == of ? digit.count : 1;
  return count;
}

/// What a coordinate's n-th value in a lane adds to the number of a slot.
Expr slot_for(const Coordinate& coordinate, Expr n) {
  Expr slot = 0;
  for (const Digit& digit : coordinate) {
    if (digit.of != Digit::Of::Slot) continue;
    slot = slot + n % digit.count * digit.divisor;
    n = n / digit.count;
  }
  return slot;
}

/// How many of a coordinate's first values in a lane are neighbours.
int run_of(const Coordinate& coordinate) {
  const auto first = std::ranges::find(coordinate, Digit::Of::Slot, &Digit::of);
  return first != coordinate.end() && first->step == 1 ? first->count : 1;
}

}  // namespace

Multiplier::Multiplier(Writer& out, const Tile& tile)
    : out_(out),
      tile_(tile),
      row_slots_(tile.rows / tile.grid.extents[kRows]),
      column_slots_(tile.columns / tile.grid.extents[kColumns]),
      row_run_(std::gcd(row_slots_, 4)),
      column_run_(std::gcd(column_slots_, 4)) {
  if (const target::MatrixInstruction* op = tile.instruction) {
    row_slots_ = row_slots_ / op->m * count_of(op->c.row, Digit::Of::Slot);
    column_slots_ = column_slots_ / op->n * count_of(op->c.column, Digit::Of::Slot);
    row_run_ = run_of(op->c.row);
    column_run_ = run_of(op->c.column);
  }
}

int Multiplier::row_team() const {
  return tile_.instruction != nullptr ? count_of(tile_.instruction->c.column, Digit::Of::Lane)
                                      : tile_.grid.extents[kColumns];
}

Expr Multiplier::coordinate(int axis) const {
  const int members = tile_.instruction != nullptr ? out_.gpu().subgroup : 1;
  return tile_.grid.coordinate(out_.thread() / members, axis);
}

// Without an instruction, the threads' runs alternate, so that they read shared memory side by
// side.

Expr Multiplier::row(Expr slot) const {
  const int sharers = tile_.grid.extents[kRows];
  const target::MatrixInstruction* op = tile_.instruction;
  if (op == nullptr)
    return (slot / row_run_ * sharers + coordinate(kRows)) * row_run_ + slot % row_run_;
  const int each = count_of(op->c.row, Digit::Of::Slot);
  return coordinate(kRows) * (tile_.rows / sharers) + slot / each * op->m +
         value_of(op->c.row, lane(), slot_for(op->c.row, slot % each));
}

Expr Multiplier::column(Expr slot) const {
  const int sharers = tile_.grid.extents[kColumns];
  const target::MatrixInstruction* op = tile_.instruction;
  if (op == nullptr)
    return (slot / column_run_ * sharers + coordinate(kColumns)) * column_run_ + slot % column_run_;
  const int each = count_of(op->c.column, Digit::Of::Slot);
  return coordinate(kColumns) * (tile_.columns / sharers) + slot / each * op->n +
         value_of(op->c.column, lane(), slot_for(op->c.column, slot % each));
}

Expr Multiplier::position(Expr row_slot, Expr column_slot) const {
  const target::MatrixInstruction* op = tile_.instruction;
  if (op == nullptr) return row_slot * column_slots_ + column_slot;
  const int rows = count_of(op->c.row, Digit::Of::Slot);
  const int columns = count_of(op->c.column, Digit::Of::Slot);
  const Expr fragment = row_slot / rows * (column_slots_ / columns) + column_slot / columns;
  return fragment * op->c.slots + slot_for(op->c.row, row_slot % rows) +
         slot_for(op->c.column, column_slot % columns);
}

Tuples Multiplier::zeros(DType dtype, const char* name) const {
  const Combiner add = [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0]}; };
  return {out_, make_fold(out_.context(), {literal(dtype, 0)}, add), row_slots_ * column_slots_,
          name};
}

void Multiplier::multiply(const Tuples& sums, const Panel& a, const Panel& b, Expr buffer) const {
  if (tile_.uses_wgmma) {
    by_panels(sums, a, b, buffer);
  } else if (tile_.instruction != nullptr) {
    by_instruction(sums, [&](Expr depth) { return fragments(a, true, buffer, depth); }, b, buffer);
  } else {
    by_threads(sums, a, b, buffer);
  }
}

bool Multiplier::takes_sums(const Tile& tile) {
  const target::MatrixInstruction* op = tile.instruction;
  if (op == nullptr || tile.rows != tile.grid.extents[kRows] * op->m) return false;
  // The slots of `a` must be those of several `c` side by side.
  Coordinate columns = op->c.column;
  columns.push_back({Digit::Of::Slot, op->c.slots, op->k / op->n, op->n});
  return op->a.row == op->c.row && op->a.column == columns;
}

void Multiplier::multiply(const Tuples& sums, const Tuples& a, const Panel& b) const {
  const target::MatrixInstruction& op = *tile_.instruction;
  const auto rounded = [&](Expr depth) {
    const Expr values = out_.registers("a", op.operands, op.a.slots);
    out_.unrolled(op.a.slots, [&](Expr slot) {
      out_.store(values, slot, a.at(depth / op.k * op.a.slots + slot)[0]);
    });
    return values;
  };
  by_instruction(sums, rounded, b, 0);
}

void Multiplier::store(const Tuples& sums, const Panel& a) const {
  const int down = a.is_depth_major ? row_run_ : 1;
  const int across = a.is_depth_major ? 1 : column_run_;
  out_.unrolled(
      row_slots_ / down,
      [&](Expr row_run) {
        out_.unrolled(column_slots_ / across, [&](Expr column_run) {
          const Lanes lanes(out_, down * across);
          const Expr i = row_run * down + lanes.slot() % down;
          const Expr j = column_run * across + lanes.slot() % across;
          lanes.write({{a.pointer, a.index(coordinate(kDepth), row(i), column(j)),
                        sums.at(position(i, j))[0]}});
        });
      },
      "i");
}

void Multiplier::by_threads(const Tuples& sums, const Panel& a, const Panel& b, Expr buffer) const {
  const auto step = [&](Expr depth) {
    const auto fetch = [&](const char* name, const Panel& panel, int slots, int run, auto place) {
      const Expr values = out_.registers(name, panel.dtype, slots);
      out_.unrolled(slots / run, [&](Expr first) {
        const Lanes lanes(out_, run);
        const Expr slot = first * run + lanes.slot();
        const Expr element = load(panel.pointer, panel.index(buffer, (this->*place)(slot), depth));
        lanes.write({{values, slot, element}});
      });
      return values;
    };
    const Expr left = fetch("a", a, row_slots_, row_run_, &Multiplier::row);
    const Expr right = fetch("b", b, column_slots_, column_run_, &Multiplier::column);
    out_.unrolled(
        row_slots_,
        [&](Expr i) {
          out_.unrolled(column_slots_, [&](Expr j) {
            sums.add(position(i, j), {load(left, i) * load(right, j)});
          });
        },
        "i");
  };
  // Unrolling further only adds to the time that the vendor's compiler takes.
  const int own = tile_.depth / tile_.grid.extents[kDepth];
  const int unrolled = std::gcd(own, 8);
  out_.repeat(own / unrolled, [&](Expr block) {
    out_.unrolled(
        unrolled, [&](Expr k) { step(coordinate(kDepth) * own + block * unrolled + k); }, "k");
  });
}

/// The subgroup's fragments of one operand, one after another, for the step that starts at `depth`.
Expr Multiplier::fragments(const Panel& panel, bool is_a, Expr buffer, Expr depth) const {
  const target::MatrixInstruction& op = *tile_.instruction;
  const target::Fragment& fragment = is_a ? op.a : op.b;
  const int side = panel.side / tile_.grid.extents[is_a ? kRows : kColumns];
  const int each = is_a ? op.m : op.n;
  const int slots = side / each * fragment.slots;
  const auto index = [&](Expr lane, Expr slot, Expr further_side, Expr further_depth) {
    const Expr own = slot % fragment.slots;
    const Expr along_side = coordinate(is_a ? kRows : kColumns) * side +
                            slot / fragment.slots * each +
                            value_of(is_a ? fragment.row : fragment.column, lane, own);
    const Expr along_depth = depth + value_of(is_a ? fragment.column : fragment.row, lane, own);
    return panel.index(buffer, along_side + further_side, along_depth + further_depth);
  };

  const Expr values = out_.registers(is_a ? "a" : "b", panel.dtype, slots);
  const int loaded = target::kWidestAccess / size_of(panel.dtype);
  // Transposing would tear wider elements apart.
  const bool is_whole = size_of(panel.dtype) == 2 || !panel.is_depth_major;
  if (!out_.gpu().has_matrix_loads || !is_whole || slots % loaded != 0) {
    out_.unrolled(slots, [&](Expr slot) {
      out_.store(values, slot, load(panel.pointer, index(lane(), slot, 0, 0)));
    });
    return values;
  }
  // Each 4 bytes of slots are one matrix, whose corner is what lane 0 has in the first.
  out_.unrolled(slots / loaded, [&](Expr group) {
    const Expr corner = group * loaded + lane() / 8 * (loaded / 4);
    const Expr line = lane() % 8;
    const Expr start = panel.is_depth_major ? index(0, corner, 0, line) : index(0, corner, line, 0);
    out_.add(load_matrices(address(values, group * loaded), address(panel.pointer, start),
                           panel.is_depth_major));
  });
  return values;
}

void Multiplier::by_instruction(const Tuples& sums, const Fragments& a, const Panel& b,
                                Expr buffer) const {
  const target::MatrixInstruction& op = *tile_.instruction;
  const int down = tile_.rows / tile_.grid.extents[kRows] / op.m;
  const int across = tile_.columns / tile_.grid.extents[kColumns] / op.n;
  const int own = tile_.depth / tile_.grid.extents[kDepth];
  const auto step = [&](Expr k) {
    const Expr depth = coordinate(kDepth) * own + k * op.k;
    const Expr left = a(depth);
    const Expr right = fragments(b, false, buffer, depth);
    out_.unrolled(
        down,
        [&](Expr i) {
          out_.unrolled(across, [&](Expr j) {
            out_.add(
                multiply_matrices(op.name, address(sums.array(), (i * across + j) * op.c.slots),
                                  address(left, i * op.a.slots), address(right, j * op.b.slots)));
          });
        },
        "i");
  };
  out_.unrolled(own / op.k, step, "k");
}

void Multiplier::by_panels(const Tuples& sums, const Panel& a, const Panel& b, Expr buffer) const {
  const Expr first_row = coordinate(kRows) / (kPanelLine / tile_.instruction->m) * kPanelLine;
  out_.add(multiply_panels(sums.array(), tile_.columns,
                           address(a.pointer, a.index(buffer, first_row, 0)), a.is_depth_major,
                           address(b.pointer, b.index(buffer, 0, 0)), b.is_depth_major));
}

}  // namespace plait::schedule::gpu

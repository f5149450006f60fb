// Products as a CPU's register tiles take them.
#pragma once

#include <optional>
#include <string>

#include "ir/product.hpp"

namespace plait::ir {

/// A product of plain reads, with one axis for its columns. Any other that only `b` depends on
/// counts as batch.
struct Contraction : Product {
  Expr column;
};

/// Whether sums of that type have register tiles.
bool has_tiles(DType sum);
/// The contraction that `body` is over `axes`, if it is one with the given column axis.
std::optional<Contraction> match_contraction(Expr body, const Exprs& axes, Expr column);

/// The subscripts by which data picks a constant for each product of a batch, as of an expert.
Exprs choices_in(Expr read, const Contraction& c);

/// Whether a read's position is a fixed multiple of each depth axis, plus a part without them.
bool has_fixed_strides(Expr read, const Exprs& depth);

/// How many of the last of `depth` a read moves through as if they were one axis.
size_t contiguous_axes(Expr read, const Exprs& depth);

/// As an i32, one of the fields of `bits` bits in `word`, counted from the lowest.
Expr field_of(Expr word, Expr position, int bits, bool is_signed);
/// Likewise for signed integers of that type; or as an f32, for bf16.
Expr field_of(Expr word, Expr position, DType field);

/// How packing has laid out a product for register tiles, as `sum(depth..., a[...] * weight)`. The
/// column is the tensor's last axis; `a` has fixed strides; and the panels `b` are read as
/// `[batch..., column / width, depth..., column % width]`, or with a choice in place of the batch.
struct Packing {
  /// So many steps of the sum may share their parameters, unless all do.
  static constexpr int64_t kLongestBlock = 512;

  /// Where the last depth axis goes, if it runs over a group of terms.
  enum class Layout : uint8_t {
    /// The instruction takes one weight at a time: an element of `b`, or a formula that decodes it.
    /// An element may hold the codes of a group, whose axis is then not among its subscripts.
    Single,
    /// It takes all the fields of an element at once, with as many neighbours in `a`.
    Word,
    /// It takes a group in neighbouring lanes. Their axis is one more subscript, after the others.
    Lanes,
    /// As Single, times its column's scale. That is read from the table of ir/paired.hpp.
    Paired,
    /// Both operands are integers with a scale for each block: see ir/block_scaled.hpp.
    BlockScaled,
  };

  std::string instruction;  ///< The name of a target::ProductInstruction.
  int width = 0;
  Layout layout = Layout::Single;
  int group = 1;
  /// With Word, Lanes and BlockScaled, the type in which each weight is stored.
  DType field = DType::F32;
  /// With BlockScaled, the code that stands for a weight of 0, unless each block has its own.
  int zero_point = 0;
  /// The first depth axes, along which the parameters of a decoding formula change.
  int blocks = 0;
  /// Up to this many rows, panels that are made as they are needed do not pay.
  int unpacked_rows = 0;

  bool operator==(const Packing&) const = default;
};

/// What the passes have decided about a product.
struct Method {
  std::optional<Packing> packing;
  /// Otherwise why not, as a clause for the user.
  std::string why_not;
  /// Whether a term with a factor of 0 may be left out, because a shortcut tests the other factor.
  bool may_skip_zeros = false;
  /// Of a copy that a front end makes of an operand: the model lets it be quantized to 8 bits, in
  /// blocks of so many along its last axis. Only the first two passes see this.
  int64_t may_quantize_by = 0;

  bool operator==(const Method&) const = default;
};

/// The parts of a product that has been packed.
struct PackedContraction : Contraction, Packing {
  Expr weight;
  /// The weight's other reads. They are as `b`, but without the axes of a block.
  Exprs parameters;
  /// The last depth axes, which no parameter depends on. If they are not all, `a` moves through
  /// them as through one.
  Exprs block;
  /// With BlockScaled, `a` reads the codes, and this their scales.
  Expr a_scale;

  /// The terms that one lane of a sum takes at once.
  int terms_per_lane() const {
    return layout == Layout::Word || layout == Layout::BlockScaled ? group : 1;
  }
};

/// Nothing unless packing has recorded that it did so.
std::optional<PackedContraction> as_packed(Tensor tensor);
/// Throws an InternalError if a tensor's formula is not as its packing says.
void verify_packing(Tensor tensor);

}  // namespace plait::ir

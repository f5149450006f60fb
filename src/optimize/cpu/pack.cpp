// Packing is more tensors: a constant one is computed once, when the model is compiled, and any
// other is a producer like the rest, which fusion places in a tile loop.
#include <algorithm>
#include <limits>
#include <unordered_map>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/paired.hpp"
#include "ir/shortcut.hpp"
#include "ir/traverse.hpp"
#include "optimize/cpu/block_scaled.hpp"
#include "optimize/cpu/copies.hpp"
#include "optimize/cpu/paired_weights.hpp"
#include "optimize/cpu/passes.hpp"
#include "optimize/encoding.hpp"
#include "optimize/grouping.hpp"
#include "optimize/layout.hpp"
#include "optimize/rewrite.hpp"
#include "optimize/values.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::optimize {

using namespace ir;
using target::ProductInstruction;

namespace {

/// Whether a reduction reads a constant beside an operand that is contiguous along its last axis.
bool meets_vectors(Expr read, const Draft& reader) {
  return tensor_of(read).is_constant() &&
         std::ranges::any_of(reads_in(reader.body), [&](Expr other) {
           const Exprs subscripts = indices_of(other);
           return !tensor_of(other).is_constant() && !subscripts.empty() &&
                  subscripts.back() == reader.axes.back();
         });
}

/// Whether a reduction pairs each of many rows with each of many columns, and this is the columns'
/// operand.
bool is_shared_by_rows(Expr read, const Draft& reader) {
  constexpr int64_t kFewest = 8;
  if (reader.axes.size() < 2) return false;
  const Expr column = reader.axes.back();
  const Expr row = reader.axes[reader.axes.size() - 2];
  const auto has_both = [&](Expr e) { return depends_on(e, row) && depends_on(e, column); };
  return hinted(extent_of(row)) >= kFewest && hinted(extent_of(column)) >= kFewest &&
         depends_on_any(read, reduction_of(reader.body).axes) &&
         std::ranges::none_of(reads_in(reader.body), has_both);
}

/// Whether an operand that each run would have to pack may be long while the rows are few, as a
/// decoder's cache is. Only plain products can then read it where it lies.
bool may_have_few_rows(const Contraction& c) {
  constexpr int64_t kFewRows = 8;
  const Expr rows = volume(c.rows);
  if (tensor_of(c.b).is_constant()) return false;
  if (rows.is_literal()) return rows.bits() <= kFewRows;
  return std::ranges::any_of(free_vars(volume(c.depth) * extent_of(c.column)),
                             [&](Expr size) { return !depends_on(rows, size); });
}

class Packer {
 public:
  explicit Packer(Context& context) : context_(context), copies_(context) {}

  /// A shortcut is not for a product that runs once, or whose sum may be cut to a range.
  void pack(Draft& draft, const target::Cpu& cpu, bool is_constant) {
    may_pair_ = !is_constant && !(draft.method && draft.method->may_skip_zeros);
    copies_.label = {.origins = draft.label.origins};
    cpu_ = &cpu;
    if (draft.axes.empty()) return;
    if (const auto shortcut = shortcut_of(draft.body)) {
      draft.body =
          guarded({shortcut->test, shortcut->fast, plain_form(shortcut->plain, draft.axes.back())});
      return;
    }
    const auto c = best_contraction(draft.body, draft.axes);
    Method method = draft.method ? *draft.method : Method();
    if (c && c->column == draft.axes.back()) {
      const Factors factors = with_every_choice(*c, draft.axes);
      Reduction sum = reduction_of(draft.body);
      sum.axes = factors.depth;
      sum.values = {factors.a * factors.weight};
      draft.body = reduce(sum);
      method.packing = factors.packing;
      draft.method = std::make_shared<Method>(method);
      return;
    }
    method.why_not =
        c ? "its columns are not its last axis" : why_no_contraction(draft.body, draft.axes);
    if (!method.why_not.empty()) draft.method = std::make_shared<Method>(method);
    draft.body = rewrite(draft.body, [&](Expr e) {
      if (!is_plain_read(e) || !narrowed_.contains(tensor_of(e))) return e;
      return cast(e.type(), narrowed_.at(tensor_of(e))(indices_of(e)));
    });
    if (draft.body.op() != Op::Reduce) return;
    draft.body = rewrite(draft.body, [&](Expr e) {
      if (e.op() != Op::Read) return e;
      const bool moves = meets_vectors(e, draft) || is_shared_by_rows(e, draft);
      return moves ? packed_along(e, draft.axes.back()) : e;
    });
  }

 private:
  /// It is too rare to have panels. It only takes its constants in vectors, and keeps no tensor
  /// alive that the fast form's panels have made needless.
  Expr plain_form(Expr plain, Expr column) {
    return rewrite(plain, [&](Expr e) {
      if (e.op() != Op::Read || !depends_on(e, column)) return e;
      if (tensor_of(e).is_constant()) return packed_along(e, column);
      return guard_of(e).is_true() && is_worth_repeating(tensor_of(e)) ? expand_read(e) : e;
    });
  }

  /// Where data picks the weights, all that it might pick are packed, and it picks among panels.
  Factors with_every_choice(Contraction c, const Exprs& axes) {
    const Exprs choices = choices_in(c.b, c);
    if (choices.size() != 1 || !tensor_of(c.b).is_constant()) return factors_of(c, axes);
    const Expr any = context_.axis(tensor_of(c.b).dim(position_of(indices_of(c.b), choices[0])));
    const Expr every = substitute(c.b, {{choices[0], any}});
    if (depends_on(every, c.batch[0])) return factors_of(c, axes);
    c.b = every;
    c.batch = {any};
    Factors factors = factors_of(c, axes);
    factors.weight = substitute(factors.weight, {{any, choices[0]}});
    return factors;
  }

  Factors factors_of(Contraction c, const Exprs& axes) {
    if (!has_fixed_strides(c.a, c.depth)) c.a = in_rows(c, axes);
    const bool is_stored = tensor_of(c.b).is_constant() && volume(c.depth).is_literal();
    const auto encoding = is_stored ? find_encoding(c.b, c.depth.back()) : std::nullopt;
    if (const auto factors = encoding ? block_scaled_factors(c, copies_, *cpu_) : std::nullopt)
      return *factors;
    // Small codes are worth more than a faster instruction on floats.
    const bool keeps_codes = encoding && !is_float(encoding->dtype) && c.b.type().is_float();
    const bool skips_dots = keeps_codes || (c.b.type().is_float() && may_have_few_rows(c));
    if (const ProductInstruction* dot = skips_dots ? nullptr : dot_for(c, *cpu_))
      return for_dot_products(c, axes, *dot);
    if (const auto factors = encoding ? encoded(c, *encoding) : std::nullopt) return *factors;
    if (const auto factors = is_stored ? of_plain_weights(c) : std::nullopt) return *factors;
    Packing packing = plain_packing(c);
    const auto line = linear_in(position_read(reads_in(source_of(c)).back()), c.column);
    packing.unpacked_rows = target::unpacked_rows(*cpu_, line && line->stride == Expr(1));
    return {c.a, copies_.in_panels(c, c.depth, source_of(c), packing.width), c.depth, packing};
  }

  std::optional<Factors> of_plain_weights(const Contraction& c) {
    if (const auto factors = interleaved(c)) return factors;
    // Decoding is only a cost if the weights stay in a cache, or if each meets very many rows.
    constexpr int kLayersInCache = 4;
    constexpr int64_t kManyRows = 512;
    const bool is_fetched =
        hinted(product(tensor_of(c.b).shape())) * size_of(c.b.dtype()) * kLayersInCache >
            cpu_->l2_bytes &&
        !proves(volume(c.rows) >= kManyRows);
    const DType stored = is_fetched ? narrowest_float(c.b) : c.b.dtype();
    // Scaled weights need the range of an f32.
    if (const auto factors = in_pairs(c, stored == DType::BF16 ? stored : DType::F32))
      return factors;
    return stored != c.b.dtype() ? encoded(c, encoding_as(stored, c.b)) : std::nullopt;
  }

  Packing packing_for(const Contraction& c, const ProductInstruction& product) const {
    const int64_t columns = extent_of(c.column).integer().value_or(0);
    return {product.name, cpu_->lanes(product.sum) * target::tile_vectors(*cpu_, product, columns)};
  }

  Packing plain_packing(const Contraction& c) const {
    return packing_for(c, target::plain_product(*cpu_, c.b.dtype()));
  }

  /// A read of a copy of `a`, in which each sum's elements are consecutive.
  Expr in_rows(const Contraction& c, const Exprs& axes) {
    Exprs used = filtered(axes, [&](Expr axis) { return depends_on(c.a, axis); });
    append(used, c.depth);
    return copies_.make(used, c.a)(used);
  }

  /// In one panel whose columns have several lanes each, if that fills the vectors better.
  std::optional<Factors> interleaved(const Contraction& c) {
    const Expr last = c.depth.back();
    const auto columns = extent_of(c.column).integer();
    const auto line = linear_in(position_read(c.a), last);
    if (!columns || !line || line->stride != Expr(1)) return std::nullopt;
    const auto chosen = target::choose_interleaving(*cpu_, c.b.dtype(), *columns,
                                                    volume(c.depth).bits(), extent_of(last).bits());
    if (!chosen) return std::nullopt;
    const ProductInstruction& product = *chosen->product;
    const Grouping groups(c.depth, 1, product.terms);
    const Expr weight =
        copies_.in_panels(c, groups.outer(), groups.at(source_of(c), groups.member()),
                          chosen->width, {groups.member()});
    return Factors{groups.at(c.a, groups.member()),
                   weight,
                   groups.depth(),
                   {product.name, chosen->width, Packing::Layout::Lanes, product.terms, product.b}};
  }

  /// The choice does not depend on the rows, so that a model's variants share their panels; unless
  /// those are small enough for the arithmetic of a few rows to show.
  std::optional<Factors> in_pairs(const Contraction& c, DType stored) {
    const auto columns = extent_of(c.column).integer();
    const int64_t depth = volume(c.depth).bits();
    const auto line = linear_in(position_read(c.a), c.depth.back());
    if (!may_pair_ || c.b.dtype() != DType::F32 || !columns || !c.batch.empty() || !line ||
        line->stride != Expr(1))
      return std::nullopt;
    const ProductInstruction* product = target::paired_product(*cpu_, *columns, depth);
    if (product == nullptr) return std::nullopt;
    Packing packing = packing_for(c, *product);
    packing.layout = Packing::Layout::Paired;
    const int lanes = cpu_->lanes(product->sum);
    if (*columns * depth * size_of(DType::F32) <= cpu_->l2_bytes &&
        proves(volume(c.rows) <= target::decoding_rows(*cpu_, *product, packing.width / lanes)))
      return std::nullopt;
    const std::optional<Array> table = pairing_table(c, lanes, packing.width);
    if (!table) return std::nullopt;
    const Expr scale = constant(context_, *table)({int{paired::kScale}, c.column});
    const Expr scaled = source_of(c) / max(scale, double{std::numeric_limits<float>::min()});
    const Expr element = copies_.in_panels(c, c.depth, cast(stored, scaled), packing.width);
    return Factors{c.a, cast(DType::F32, element) * scale, c.depth, packing};
  }

  Factors for_dot_products(const Contraction& c, const Exprs& axes, const ProductInstruction& dot) {
    const int size = dot.terms;
    Packing packing = packing_for(c, dot);
    packing.layout = Packing::Layout::Word;
    packing.group = size;
    // Weights that fit bytes stay in bytes, and are widened as they are loaded.
    packing.field = tensor_of(c.b).is_constant() && holds(DType::I8, c.b) ? DType::I8 : dot.b;

    const Expr last = c.depth.back();
    const Exprs indices = indices_of(c.a);
    const auto moves = [&](Expr index) { return depends_on(index, last); };
    const bool is_contiguous = !indices.empty() && !moves(indices.back() - last) &&
                               std::none_of(indices.begin(), indices.end() - 1, moves);
    // A weight of 0 does not hide a NaN, so a last group of floats must end in padding.
    const Expr excess = ceil_div(extent_of(last), size) * size - extent_of(last);
    const bool stays =
        is_contiguous &&
        (excess == Expr(0) || !is_float(dot.a) ||
         (indices.back() == last && tensor_of(c.a).shape().back() == extent_of(last)));
    const Expr a = stays ? c.a : in_rows(c, axes);

    const Grouping groups(c.depth, 1, size);
    const Tensor narrow = narrowed(tensor_of(a), dot.a, excess);
    if (excess == Expr(0)) narrowed_[tensor_of(a)] = narrow;
    const Exprs grouped =
        mapped(indices_of(a), [&](Expr index) { return groups.at(index, groups.member()); });
    const Expr words =
        copies_.in_panels(c, groups.outer(), words_of(c, groups, packing.field), packing.width);
    return {cast(dot.sum, narrow(grouped)), field_of(words, groups.member(), packing.field),
            groups.depth(), packing};
  }

  /// Where a word's fields are neighbours, words are made first, and then moved whole.
  Expr words_of(const Contraction& c, const Grouping& groups, DType field) {
    const Expr word = groups.word(source_of(c), bit_width(field));
    const Expr read = reads_in(source_of(c)).back();
    const auto line = linear_in(position_read(read), c.depth.back());
    if (tensor_of(c.b).is_constant() || !line || line->stride != Expr(1)) return word;
    Exprs axes = filtered(c.batch, [&](Expr axis) { return depends_on(word, axis); });
    axes.push_back(c.column);
    append(axes, groups.outer());
    return copies_.make(axes, word)(axes);
  }

  /// With `excess` more elements in each line, for a last group that reaches beyond the sum.
  Tensor narrowed(Tensor tensor, DType dtype, Expr excess) {
    Exprs axes = tensor.axes();
    Expr is_inside = boolean(true);
    if (excess != Expr(0)) {
      axes.back() = context_.axis(tensor.shape().back() + excess);
      is_inside = axes.back() < tensor.shape().back();
    }
    const Expr element = read(tensor, axes, is_inside, 0);
    return copies_.make(axes,
                        narrowed(is_expandable(element) ? expand_read(element) : element, dtype),
                        {.origins = tensor.label().origins});
  }

  /// A float that was narrow before is taken from there, and is not rounded again.
  Expr narrowed(Expr value, DType dtype) {
    if (!is_float(dtype)) return cast(dtype, value);
    if (value.op() == Op::Cast && value.arg(0).dtype() == dtype) return value.arg(0);
    if (value.op() == Op::Select)
      return select(value.arg(0), narrowed(value.arg(1), dtype), narrowed(value.arg(2), dtype));
    if (!is_expandable(value)) return cast(dtype, value);
    return read(narrowed_[tensor_of(value)] = narrowed(tensor_of(value), dtype, 0),
                indices_of(value), guard_of(value), narrowed(fill_of(value), dtype));
  }

  /// Nothing if the parameters change too often, or not in step with `a`.
  std::optional<Factors> encoded(const Contraction& c, const Encoding& encoding) {
    constexpr int64_t kShortestBlock = 8;
    const auto varies = [&](Expr axis) {
      return std::ranges::any_of(encoding.parameters,
                                 [&](const Part& part) { return depends_on(part.value, axis); });
    };
    const auto start = std::find_if(c.depth.rbegin(), c.depth.rend(), varies).base();
    const Exprs blocks(c.depth.begin(), start);
    const Exprs block(start, c.depth.end());
    const size_t contiguous = std::min(contiguous_axes(c.a, c.depth), block.size());
    const int64_t length = volume(block).bits();
    if (!blocks.empty() &&
        (contiguous < block.size() || length < kShortestBlock || length > Packing::kLongestBlock)) {
      return std::nullopt;
    }

    Factors factors = with_codes(c, encoding, contiguous);
    factors.packing.blocks = static_cast<int>(blocks.size());
    Substitution stored{{encoding.codes.var, cast(encoding.codes.var.type(), factors.weight)}};
    for (const Part& part : encoding.parameters)
      stored[part.var] = copies_.in_panels(c, blocks, part.value, factors.packing.width);
    factors.weight = substitute(encoding.formula, stored);
    return factors;
  }

  /// With the codes as the weight. Those of 4 bits fill words, if the last `most_axes` allow that.
  Factors with_codes(const Contraction& c, const Encoding& encoding, size_t most_axes) {
    const int bits = bit_width(encoding.dtype);
    const int size = bit_width(DType::U32) / bits;
    Packing packing = plain_packing(c);
    for (size_t count = 1; bits < 8 && count <= most_axes; ++count) {
      if (volume({c.depth.end() - static_cast<ptrdiff_t>(count), c.depth.end()}).bits() % size != 0)
        continue;
      const Grouping groups(c.depth, count, size);
      const Expr a = groups.at(c.a, groups.member());
      if (!has_fixed_strides(a, groups.depth())) break;
      const Expr words = copies_.in_panels(c, groups.outer(),
                                           groups.word(encoding.codes.value, bits), packing.width);
      packing.group = size;
      return {a, field_of(words, groups.member(), bits, is_signed(encoding.dtype)), groups.depth(),
              packing};
    }
    const DType dtype = bits < 8 ? DType::I8 : encoding.dtype;
    return {c.a, copies_.in_panels(c, c.depth, cast(dtype, encoding.codes.value), packing.width),
            c.depth, packing};
  }

  Expr packed_along(Expr read, Expr axis) {
    return with_axis_last(read, axis,
                          [&](const Exprs& axes, Expr e) { return copies_.make(axes, e); });
  }

  Context& context_;
  Copies copies_;
  // Of the tensor being packed.
  const target::Cpu* cpu_ = nullptr;
  bool may_pair_ = false;

  /// Later readers take these too, so that the wide tensor need not be computed as well.
  std::unordered_map<Tensor, Tensor> narrowed_;
};

}  // namespace

const ProductInstruction* dot_for(const Contraction& c, const target::Cpu& cpu) {
  // A dot product of floats takes denormals as 0.
  if (cpu.policy.exact && c.a.type().is_float()) return nullptr;
  for (const ProductInstruction* dot : target::dot_products(cpu, c.a.dtype())) {
    if (holds(dot->a, c.a) && holds(dot->b, c.b)) return dot;
  }
  return nullptr;
}

Graph pack_operands(const Graph& graph, const target::Cpu& cpu) {
  // Whatever the target, constants are computed by the machine that compiles.
  const target::Cpu host = target::find_cpu("cpu");
  Packer packer(*graph.context);
  return rewrite_graph(graph, [&](Tensor original, Draft& draft) {
    if (draft.body.defined())
      packer.pack(draft, original.is_constant() ? host : cpu, original.is_constant());
    return Tensor();
  });
}

}  // namespace plait::optimize

#include "schedule/cpu/paired.hpp"

#include <fmt/core.h>

#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/paired.hpp"
#include "schedule/cpu/accumulators.hpp"
#include "schedule/cpu/vector.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

/// A row of the copy has a cache line of these, and then its terms.
enum Header : uint8_t { kScale, kCorrection, kMargin, kNorm };
static_assert(int{kScale} == Pairing::kScale && int{kCorrection} == Pairing::kCorrection);
constexpr int kHeaderSize = target::kCacheLine / sizeof(float);

/// Rows often come from another core's cache.
constexpr int kRowsAhead = 4;

/// A row's mean square counts as at least this, in case its squares underflow.
constexpr double kLeastSquare = 0x1p-100;

Expr terms_of(const std::vector<DepthLoop>& depth) {
  return product(mapped(depth, std::mem_fn(&DepthLoop::count)));
}

/// The power of two by which a row with that mean square is smaller than paired::kSize.
Expr scale_for(Expr mean_square) {
  constexpr int kMantissa = 23;
  constexpr int kBias = 127;
  const Expr half_exponent = bitcast(DType::U32, abs(mean_square)) >> (kMantissa + 1);
  return bitcast(DType::F32, (half_exponent + (kBias - kBias / 2 - paired::kSizeExponent))
                                 << kMantissa);
}

class RowScaler {
 public:
  RowScaler(const std::vector<DepthLoop>& depth, Context& context, const target::Cpu& cpu)
      : depth_(depth),
        context_(context),
        cpu_(cpu),
        lanes_(cpu.lanes(DType::F32)),
        terms_(terms_of(depth)),
        k_(context.local("k", kIndex)),
        sum_(make_fold(context, {literal(DType::F32, 0)},
                       [](const Exprs& a, const Exprs& b) { return Exprs{a[0] + b[0]}; })) {
    sum_.axes = {k_};
  }

  /// Meanwhile it prefetches the row at `later`.
  void scale(Block& block, Expr from, Expr later, Expr header) const {
    const Expr to = let(block, "to", address(header, kHeaderSize));
    const Expr squares = sum_of_squares(block, from, to);
    const Expr count = cast(DType::F32, terms_);
    const Expr mean_square = let(block, "mean", max(squares / count, kLeastSquare));
    const Expr scale = let(block, "scale", scale_for(mean_square));
    const Expr up = let(block, "up", 1.0 / scale);
    const Expr source = depth_.size() > 1 ? to : from;

    // The magnitudes, the corrections and their squares.
    const Accumulators sums(block, sum_, 3, lanes_);
    const auto copied = [&](Block& body, const Vector& vector) {
      const Exprs at = vectorized({k_, load(source, k_) * up}, k_, vector);
      const Expr value = let(body, "scaled", at[1]);
      body.emplace_back(Store{to, at[0], value, vector.active});
      return value;
    };
    const int group = paired::kRun * lanes_;
    const Expr sign = let(block, "sign", 1.0 - cast(DType::F32, context_.lane(lanes_) % 2 * 2));
    repeat(block, context_, terms_ / group, [&](Block& body, Expr number) {
      Exprs v;
      for (int n = 0; n < paired::kRun && depth_.size() == 1; ++n)
        body.emplace_back(Prefetch{address(later, number * group + n * lanes_)});
      for (int n = 0; n < paired::kRun; ++n)
        v.push_back(copied(body, {number * group + n * lanes_, lanes_}));
      const Expr pairs = of_each_run(v, 0) * of_each_run(v, 1);
      sums.add(body, {abs(v[0]) + abs(v[1]) + abs(v[2]), pairs * sign, pairs * pairs});
    });
    along(block, terms_ / group * group, terms_, 1, source, [&](Block& body, const auto& vectors) {
      sums.add(body, {in_own_lanes(abs(copied(body, vectors[0])))});
    });

    const Expr totals = let(block, "totals", sums.totals(block)[0]);
    const auto total = [&](int chain) { return ir::shuffle(totals, totals, {chain}); };
    block.emplace_back(Store{header, int{kScale}, scale});
    block.emplace_back(Store{header, int{kCorrection}, total(1)});
    block.emplace_back(
        Store{header, int{kMargin}, total(0) - sqrt(total(2)) * (paired::kNoise / paired::kLevel)});
    block.emplace_back(Store{header, int{kNorm}, sqrt(mean_square * count) * up});
  }

 private:
  void along(Block& block, Expr begin, Expr end, int unroll, Expr pointer,
             const std::function<void(Block&, const std::vector<Vector>&)>& body) const {
    vector_loop(block, {k_, begin, end}, unroll, {load(pointer, k_)}, DType::F32, cpu_, body);
  }

  /// That term of each run in a group's three vectors.
  Expr of_each_run(const Exprs& group, int term) const {
    std::vector<int> early;
    std::vector<int> all;
    for (int lane = 0; lane < lanes_; ++lane) {
      const int at = lane * paired::kRun + term;
      early.push_back(at % (2 * lanes_));
      all.push_back(at < 2 * lanes_ ? lane : at - lanes_);
    }
    return ir::shuffle(ir::shuffle(group[0], group[1], early), group[2], all);
  }

  /// A scalar of a loop's tail must count once, and not in every lane.
  Expr in_own_lanes(Expr value) const {
    return value.type().is_vector() ? value : select(context_.lane(lanes_) < 1, value, 0.0);
  }

  /// A row that lies in several runs is gathered at `to` meanwhile.
  Expr sum_of_squares(Block& block, Expr from, Expr to) const {
    constexpr int kChains = 4;
    const Accumulators squares(block, sum_, kChains, lanes_);
    const Expr length = depth_.back().count;
    const auto take = [&](Block& body, Expr in_a, Expr before) {
      const Expr run = let(body, "run", address(from, in_a));
      along(body, 0, length, kChains, run, [&](Block& step, const std::vector<Vector>& vectors) {
        squares.add(step, mapped(vectors, [&](const Vector& vector) {
                      const Exprs at = vectorized({k_, load(run, k_)}, k_, vector);
                      const Expr value = let(step, "value", at[1]);
                      if (depth_.size() > 1)
                        step.emplace_back(Store{to, before * length + at[0], value, vector.active});
                      return in_own_lanes(value * value);
                    }));
      });
    };
    for_each_run(block, 0, 0, 0, take);
    return squares.total(block)[0];
  }

  void for_each_run(Block& block, size_t level, Expr in_a, Expr before,
                    const std::function<void(Block&, Expr in_a, Expr before)>& take) const {
    if (level + 1 == depth_.size()) return take(block, in_a, before);
    const DepthLoop& loop = depth_[level];
    repeat(block, context_, loop.count, [&](Block& body, Expr i) {
      for_each_run(body, level + 1, in_a + i * loop.stride, before * loop.count + i, take);
    });
  }

  const std::vector<DepthLoop>& depth_;
  Context& context_;
  const target::Cpu& cpu_;
  int lanes_;
  Expr terms_;
  Expr k_;
  Reduction sum_;
};

class PairedProduct {
 public:
  /// The expressions are the function's parameters, and the pass has one loop.
  PairedProduct(const Pass& whole, const PairedRows& rows, RegisterTiles& tiles)
      : whole_(whole),
        rows_(rows),
        tiles_(tiles),
        context_(*rows.copy.context()),
        terms_(whole.depth[0].count) {}

  Block build(Expr chunk, int group) {
    Block block;
    sort_rows(block);
    const int width = whole_.format.width;
    const Expr blocks = let(block, "blocks", ceil_div(terms_, chunk));
    // The plain rows take their share of the prefetching, so that memory stays busy meanwhile.
    const Expr plain_bytes =
        whole_.next_bytes == Expr(0)
            ? Expr(0)
            : let(block, "plain_bytes", whole_.next_bytes * plain_ / max(paired_ + plain_, 1));
    const auto piece = [&](Expr panel, Expr start) {
      return address(whole_.b[0], (panel * terms_ + start) * width);
    };
    repeat(block, context_, blocks, [&](Block& per_block, Expr number) {
      const Expr start = number * chunk;
      const Expr count = let(per_block, "count", min(chunk, terms_ - start));
      repeat(per_block, context_, rows_.panels, [&](Block& body, Expr panel) {
        const Expr next = context_.local("next", pointer_to(DType::U8));
        body.emplace_back(Let{next, address(whole_.b[0], width * next_piece(panel, start, chunk))});
        const Expr scales = address(whole_.b[1], panel * width);
        Pass pass{.a = address(rows_.copy, kHeaderSize + start),
                  .b = {piece(panel, start)},
                  .c = address(whole_.c, panel * width),
                  .depth = {{count, 1}},
                  .accumulates = number > 0,
                  .next_b = next,
                  .next_bytes = whole_.next_bytes - plain_bytes,
                  .format = whole_.format.decoded(),
                  .pairing = Pairing{.finishes = eq(number + 1, blocks),
                                     .headers = rows_.copy,
                                     .scales = scales,
                                     .corrections = address(
                                         scales, rows_.table_stride * int{paired::kCorrection})}};
        if (pass.b[0].dtype() != DType::F32) widen(body, pass);
        take(body, pass, 0, paired_, count / group, 1.0);
        pass.next_b = address(next, count * pass.next_bytes);
        pass.next_bytes = plain_bytes;
        take(body, pass, whole_.rows - plain_, plain_, 0, 0.0);
      });
    });
    return block;
  }

 private:
  Expr from_list() const { return rows_.lists; }
  Expr to_list() const { return address(rows_.lists, whole_.rows); }

  /// In steps from the first. After the last panel comes the next block, and then the next tile.
  Expr next_piece(Expr panel, Expr start, Expr chunk) const {
    return select(panel + 1 < rows_.panels, (panel + 1) * terms_ + start,
                  select(start + chunk < terms_, start + chunk, rows_.panels * terms_));
  }

  void widen(Block& block, Pass& pass) const {
    Pass narrow = pass;
    narrow.format.stored = {whole_.format.stored[0]};
    narrow.format.weights = {cast(DType::F32, narrow.format.stored[0])};
    block.emplace_back(Evaluate{tiles_.decode(narrow, rows_.widened)});
    pass.b = {rows_.widened};
  }

  Expr counter(Block& block, const char* name) const {
    const Expr var = context_.local(name, kIndex);
    block.emplace_back(Let{var, 0, true});
    return var;
  }

  /// The paired rows go to the front of the lists, and the plain ones to the back.
  void sort_rows(Block& block) {
    paired_ = counter(block, "paired");
    plain_ = counter(block, "plain");
    const Expr left = counter(block, "left");
    const auto limit = [&](int row) { return load(whole_.b[1], rows_.table_stride * row); };
    repeat(block, context_, whole_.rows, [&](Block& body, Expr row) {
      const Expr start = row * scaled_row_size(terms_);
      const auto field = [&](int position) { return load(rows_.copy, start + position); };
      const Expr in_c = let(body, "in_c", load(whole_.c_rows, row));
      const auto listed = [&](Expr from, Expr to, Expr at, Expr in_a, Expr count) {
        return Block{Store{from, at, in_a}, Store{to, at, in_c}, Assign{{count}, {count + 1}}};
      };
      const Expr in_copy = cast(DType::I64, start);
      If passes{
          field(kMargin) >= fma(field(kNorm), limit(paired::kDeficit), limit(paired::kPenalty)),
          listed(from_list(), to_list(), paired_, in_copy, paired_),
          listed(from_list(), to_list(), whole_.rows - 1 - plain_, in_copy, plain_)};
      body.emplace_back(
          If{field(kScale) <= 1.0,
             {std::move(passes)},
             listed(whole_.a_rows, whole_.c_rows, left, load(whole_.a_rows, row), left)});
    });
    block.emplace_back(Store{rows_.counts, 0, cast(DType::I64, paired_)});
    block.emplace_back(Store{rows_.counts, 1, cast(DType::I64, left)});
  }

  void take(Block& block, Pass pass, Expr first, Expr rows, Expr groups, double share) const {
    pass.a_rows = address(from_list(), first);
    pass.c_rows = address(to_list(), first);
    pass.rows = rows;
    pass.pairing.value().groups = groups;
    pass.pairing.value().share = literal(DType::F32, share);
    block.emplace_back(If{rows > 0, {Evaluate{tiles_.call(pass)}}});
  }

  const Pass& whole_;
  const PairedRows& rows_;
  RegisterTiles& tiles_;
  Context& context_;
  Expr terms_;
  Expr paired_;
  Expr plain_;
};

/// The terms of a pass, in whole groups.
int64_t pass_length(const Pass& whole, const target::Cpu& cpu) {
  const int lanes = cpu.lanes(DType::F32);
  const int64_t terms = terms_of(whole.depth).bits();
  const int64_t longest = target::depth_block(cpu, whole.format.width / lanes);
  return round_up(ceil_div(terms, ceil_div(terms, longest)), paired::kRun * lanes);
}

}  // namespace

int64_t widened_size(const Pass& whole, const target::Cpu& cpu) {
  return whole.b[0].dtype() == DType::F32 ? 0 : pass_length(whole, cpu) * whole.format.width;
}

Expr scaled_row_size(Expr terms) {
  // An odd number of lines, so that the rows spread over all of a cache's sets.
  return ceil_div(terms, 2 * kHeaderSize) * 2 * kHeaderSize + kHeaderSize;
}

Expr scale_rows(const Pass& whole, Expr copy, RegisterTiles& tiles, const target::Cpu& cpu) {
  Pass inside = whole;
  if (inside.depth.back().stride != Expr(1)) inside.depth.push_back({1, 1});
  RegisterTiles::Params params{
      {"a", &inside.a}, {"a_rows", &inside.a_rows}, {"rows", &inside.rows}, {"copy", &copy}};
  for (DepthLoop& loop : inside.depth) {
    params.emplace_back("count", &loop.count);
    if (&loop != &inside.depth.back()) params.emplace_back("stride", &loop.stride);
  }
  return tiles.call(fmt::format("scale_rows_depth{}", inside.depth.size()), params, [&] {
    Context& context = *copy.context();
    const RowScaler scaler(inside.depth, context, cpu);
    Block block;
    repeat(block, context, inside.rows, [&](Block& body, Expr row) {
      const auto start_of = [&](Expr number) {
        return let(body, "from", address(inside.a, cast(kIndex, load(inside.a_rows, number))));
      };
      const Expr from = start_of(row);
      const Expr later = start_of(min(row + kRowsAhead, inside.rows - 1));
      scaler.scale(
          body, from, later,
          let(body, "header", address(copy, row * scaled_row_size(terms_of(inside.depth)))));
    });
    return block;
  });
}

Expr multiply_pairs(const Pass& whole, const PairedRows& rows, RegisterTiles& tiles,
                    const target::Cpu& cpu) {
  const int group = paired::kRun * cpu.lanes(DType::F32);
  Expr chunk = pass_length(whole, cpu);
  Pass inside = whole;
  inside.depth = {{terms_of(whole.depth), 1}};
  PairedRows own = rows;
  const RegisterTiles::Params params{{"a_rows", &inside.a_rows},
                                     {"c", &inside.c},
                                     {"c_rows", &inside.c_rows},
                                     {"rows", &inside.rows},
                                     {"b", inside.b.data()},
                                     {"table", &inside.b[1]},
                                     {"stride", &own.table_stride},
                                     {"panels", &own.panels},
                                     {"copy", &own.copy},
                                     {"lists", &own.lists},
                                     {"counts", &own.counts},
                                     {"widened", &own.widened},
                                     {"terms", &inside.depth[0].count},
                                     {"chunk", &chunk}};
  const std::string name =
      fmt::format("multiply_pairs_{}x{}{}", name_of(whole.b[0].dtype()), whole.format.width,
                  whole.next_bytes == Expr(0) ? "_cached" : "");
  return tiles.call(name, params,
                    [&] { return PairedProduct(inside, own, tiles).build(chunk, group); });
}

}  // namespace plait::schedule

#include "schedule/cpu/register_tile.hpp"

#include <array>
#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/dot.hpp"
#include "ir/paired.hpp"
#include "schedule/nest.hpp"
#include "target/cpu/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

constexpr int kUnroll = 4;
/// An innermost loop of a fixed count up to this, such as a window's row, is unrolled entirely.
constexpr int64_t kLongestUnrolled = 12;

bool is_unrolled(const DepthLoop& loop, const PanelFormat& format) {
  return loop.count.is_literal() && loop.count.bits() * format.updates() <= kLongestUnrolled;
}

int tallest_tile(const target::Cpu& cpu, const PanelFormat& format, int vectors) {
  return format.is_encoded() ? target::decoding_rows(cpu, *format.product, vectors)
                             : target::tile_rows(cpu, *format.product, vectors);
}

/// The sums of neighbouring lanes, in order, in as few vectors as hold them.
Exprs add_neighbours(Block& block, const Exprs& vectors) {
  Exprs sums;
  for (size_t i = 0; i < vectors.size(); ++i) {
    const Expr a = vectors[i];
    const bool is_pair = i + 1 < vectors.size() && vectors[i + 1].type() == a.type();
    const Expr b = is_pair ? vectors[++i] : a;
    std::vector<int> even;
    std::vector<int> odd;
    for (int lane = 0; lane < a.type().lanes * (is_pair ? 2 : 1); lane += 2) {
      even.push_back(lane);
      odd.push_back(lane + 1);
    }
    sums.push_back(let(block, "sum", ir::shuffle(a, b, even) + ir::shuffle(a, b, odd)));
  }
  return sums;
}

/// A tile prefetches `lines` cache lines once in every `steps` steps.
struct Pace {
  int steps = 1;
  int lines = 1;
};

/// Enough to fetch as many bytes as the tile reads, if `sharers` tiles each fetch their part.
Pace pace_of(const PanelFormat& format, int sharers, int unroll) {
  const int step_bytes = format.step_elements() * size_of(format.stored[0].dtype());
  const int steps = std::clamp(sharers * target::kCacheLine / step_bytes, 1, unroll);
  return {steps, static_cast<int>(ceil_div(steps * step_bytes, sharers * target::kCacheLine))};
}

class PassBuilder {
 public:
  /// `pass` is in terms of the function's parameters, and its innermost loop counts steps.
  PassBuilder(Context& context, const target::Cpu& cpu, Pass pass)
      : context_(context),
        pass_(std::move(pass)),
        product_(*pass_.format.product),
        lanes_(cpu.lanes(product_.sum)),
        columns_(lanes_ / product_.lanes),
        vectors_(pass_.is_narrow ? 1 : pass_.format.width / columns_),
        tallest_(tallest_tile(cpu, pass_.format, vectors_)),
        busy_sums_(product_.latency * product_.per_cycle),
        unroll_(pass_.pairing ? 2 : std::max(kUnroll / pass_.format.updates(), 1)) {}

  /// The rows are shared evenly among the fewest tiles, so that no tile is left nearly empty.
  Block build() {
    Block block;
    // A tall tile has loads to spare for only half of the prefetching, so it is never alone.
    const int tall = pass_.format.is_encoded() || pass_.next_bytes == Expr(0)
                         ? tallest_ + 1
                         : std::max(tallest_ - 1, 2);
    const Expr tiles =
        let(block, "tiles", max(ceil_div(pass_.rows, tallest_), select(pass_.rows >= tall, 2, 1)));
    const Expr height = let(block, "height", pass_.rows / tiles);
    const Expr taller = let(block, "taller", pass_.rows - height * tiles);
    // The tiles share the prefetching of the next piece of `b`, which is as long as this one.
    ahead_ = variable(block, "ahead", 0);
    const Expr share = let(block, "share", ceil_div(unroll_ * pass_.next_bytes, tiles));

    const Expr first = variable(block, "first", 0);
    for (int rows = tallest_; rows >= 1; --rows) {
      const Expr count =
          select(eq(height, rows), tiles - taller, select(eq(height, rows - 1), taller, 0));
      pace_ = pace_of(pass_.format, rows < tall ? 1 : pass_.pairing ? 3 : 2, unroll_);
      repeat(block, context_, count, [&](Block& body, Expr) {
        ahead_step_ =
            let(body, "ahead_step",
                min(ceil_div(share * pace_.steps, unroll_), pace_.lines * target::kCacheLine));
        tile(body, first, rows);
        body.emplace_back(Assign{{first}, {first + rows}});
      });
    }
    return block;
  }

 private:
  Expr variable(Block& block, const char* name, Expr value, Type type = kIndex) {
    const Expr var = context_.local(name, type);
    block.emplace_back(Let{var, cast(type, value), true});
    return var;
  }

  Expr row_start(Block& block, Expr base, Expr offsets, Expr row) {
    return let(block, "row", address(base, cast(kIndex, load(offsets, row))));
  }

  void tile(Block& block, Expr first, int rows) {
    a_.clear();
    sums_.clear();
    for (int row = 0; row < rows; ++row)
      a_.push_back(row_start(block, pass_.a, pass_.a_rows, first + row));
    // Small codes arrive faster than a short tile's few sums could take them, and so does a panel
    // that paired rows have just read. So it keeps several sets of sums, which take turns.
    const int size = rows * vectors_;
    const bool takes_turns = pass_.pairing || (pass_.format.is_encoded() && is_float(product_.sum));
    sums_.resize(takes_turns ? std::clamp(busy_sums_ / size, 1, unroll_ * pass_.format.updates())
                             : 1);
    for (Exprs& set : sums_) {
      for (int i = 0; i < size; ++i)
        set.push_back(variable(block, "sum", 0, Type(product_.sum).with_lanes(lanes_)));
    }
    depth_loops(block, 0, 0, 0);

    Assign total{.vars = sums_[0], .values = sums_[0]};
    for (const Exprs& set : std::span(sums_).subspan(1)) {
      for (int i = 0; i < size; ++i) total.values[i] = total.values[i] + set[i];
    }
    if (sums_.size() > 1) block.emplace_back(std::move(total));
    store(block, first, rows);
  }

  void store(Block& block, Expr first, int rows) {
    Assign added;
    Block finishing;
    Block stores;
    for (int row = 0; row < rows; ++row) {
      const Expr c = row_start(block, pass_.c, pass_.c_rows, first + row);
      const auto begin = sums_[0].begin() + row * vectors_;
      Exprs totals(begin, begin + vectors_);
      for (int spread = product_.lanes; spread > 1; spread /= 2)
        totals = add_neighbours(block, totals);
      int column = 0;
      for (Expr total : totals) {
        const Expr sum = variable(block, "total", total, total.type());
        const Expr at = column + context_.lane(sum.type().lanes);
        added.vars.push_back(sum);
        added.values.push_back(sum + load(c, at));
        if (pass_.pairing) finishing.emplace_back(Assign{{sum}, {unscaled(sum, first + row, at)}});
        stores.emplace_back(Store{c, at, sum});
        column += sum.type().lanes;
      }
    }
    block.emplace_back(If{pass_.accumulates, {std::move(added)}});
    if (pass_.pairing) block.emplace_back(If{pass_.pairing->finishes, std::move(finishing)});
    append(block, stores);
  }

  Expr unscaled(Expr sum, Expr row, Expr columns) const {
    const Pairing& pairing = pass_.pairing.value();
    const auto of_row = [&](int field) {
      return load(pairing.headers, cast(kIndex, load(pass_.a_rows, row)) + field);
    };
    const Expr excess = fma(load(pairing.corrections, columns), pairing.share,
                            of_row(Pairing::kCorrection) * pairing.share);
    // Adding 0 leaves no -0 in a column of zeros.
    return fma((sum - excess) * of_row(Pairing::kScale), load(pairing.scales, columns), 0.0);
  }

  /// `in_a` is the offset reached in each row, and `outer_step` counts the loops outside `level`.
  void depth_loops(Block& block, size_t level, Expr in_a, Expr outer_step) {
    const DepthLoop& loop = pass_.depth[level];
    if (level + 1 < pass_.depth.size()) {
      repeat(block, context_, loop.count, [&](Block& body, Expr i) {
        depth_loops(body, level + 1, in_a + i * loop.stride, outer_step * loop.count + i);
      });
      return;
    }
    const PanelFormat& format = pass_.format;
    Exprs b = pass_.b;
    const Expr start = address(b[0], outer_step * loop.count * format.step_elements());
    block.emplace_back(Let{b[0] = context_.local("b", start.type()), start, true});
    const Expr at = variable(block, "at", in_a);
    const auto steps = [&](Block& body, int64_t count) {
      for (int i = 0; i < count; ++i) {
        if ((i + 1) % pace_.steps == 0) prefetch(body);
        for (int part = 0; part < format.updates(); ++part) {
          update(body, sums_[(i * format.updates() + part) % sums_.size()],
                 at + (i * format.group() + part) * loop.stride, [&](int vector) {
                   return format.load(b, outer_step, i, part, vector * columns_, columns_);
                 });
        }
      }
      body.emplace_back(Assign{{at, b[0]},
                               {at + count * format.group() * loop.stride,
                                address(b[0], count * format.step_elements())}});
    };
    if (is_unrolled(loop, format)) {
      steps(block, loop.count.bits());
      return;
    }
    const Expr count = loop.count - (pass_.pairing ? paired_steps(block, at, b[0]) : 0);
    repeat(block, context_, count / unroll_, [&](Block& body, Expr) { steps(body, unroll_); });
    repeat(block, context_, count % unroll_, [&](Block& body, Expr) { steps(body, 1); });
  }

  /// Moves `at` and `b` past the groups, and returns how many terms those have.
  Expr paired_steps(Block& block, Expr at, Expr b) {
    const Expr groups = pass_.pairing.value().groups;
    constexpr int kTerms = 2 * paired::kRun;
    repeat(block, context_, groups * (lanes_ / 2), [&](Block& body, Expr) {
      for (const int form : {0, 1}) {
        for (int term = 0; term < paired::kRun; term += pace_.steps) prefetch(body);
        paired_update(body, at, b, form);
      }
      body.emplace_back(Assign{{at, b}, {at + kTerms, address(b, kTerms * pass_.format.width)}});
    });
    return groups * paired::kRun * lanes_;
  }

  /// Each row's plain term follows its pair at once, so that both kinds of pipe always have work.
  void paired_update(Block& block, Expr at, Expr b, int form) {
    std::array<Exprs, paired::kRun> y;
    for (int term = 0; term < paired::kRun; ++term) {
      for (int column = 0; column < pass_.format.width; column += lanes_)
        y[term].push_back(let(
            block, "y", pass_.format.load({b}, 0, form * paired::kRun + term, 0, column, lanes_)));
    }
    for (size_t row = 0; row < a_.size(); ++row) {
      const auto x = [&](int term) {
        return let(block, "x", load(a_[row], at + form * paired::kRun + term));
      };
      const auto add = [&](int vector, Expr p, Expr q) {
        const Expr sum = sums_[0][row * vectors_ + vector];
        block.emplace_back(Assign{{sum}, {add_product(sum, p, q)}});
      };
      const Expr x0 = x(0);
      const Expr x1 = x(1);
      for (int v = 0; v < vectors_; ++v)
        add(v, form == 0 ? y[1][v] + x0 : y[1][v] - x0, form == 0 ? x1 + y[0][v] : x1 - y[0][v]);
      const Expr x2 = x(2);
      for (int v = 0; v < vectors_; ++v) add(v, x2, y[2][v]);
    }
  }

  void prefetch(Block& block) {
    if (pass_.next_bytes == Expr(0)) return;
    for (int line = 0; line < pace_.lines; ++line)
      block.emplace_back(Prefetch{address(pass_.next_b, ahead_ + line * target::kCacheLine)});
    block.emplace_back(Assign{{ahead_}, {ahead_ + ahead_step_}});
  }

  /// What a row gives to one update: an element, or its neighbours as well.
  Expr factor(Expr row, Expr in_a) const {
    if (product_.terms == 1) return load(row, in_a);
    const Expr neighbours = load(row, in_a + context_.lane(product_.terms));
    if (product_.is_dot()) return neighbours;
    std::vector<int> repeated(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) repeated[lane] = lane % product_.terms;
    return ir::shuffle(neighbours, neighbours, repeated);
  }

  /// The instruction itself.
  Expr multiply_add(Expr sum, Expr x, Expr y) const {
    if (product_.is_dot()) return add_dots(sum, x, y);
    return is_float(product_.sum) ? fma(x, y, sum) : x * y + sum;
  }

  void update(Block& block, const Exprs& sums, Expr in_a,
              const std::function<Expr(int vector)>& weights) {
    Assign all{.vars = sums};
    for (Expr row : a_) {
      const Expr x = factor(row, in_a);
      for (int vector = 0; vector < vectors_; ++vector) {
        const Expr y = weights(vector);
        all.values.push_back(multiply_add(sums[all.values.size()], x, y));
      }
    }
    block.emplace_back(std::move(all));
  }

  Context& context_;
  Pass pass_;
  const target::ProductInstruction& product_;
  int lanes_;
  int columns_;  ///< In a vector.
  int vectors_;
  int tallest_;
  int busy_sums_;  ///< As many as keep the multiply-add units busy.
  int unroll_;
  Expr ahead_;
  // Of the tile being built.
  Pace pace_;
  Expr ahead_step_;
  Exprs a_;
  std::vector<Exprs> sums_;
};

}  // namespace

Expr RegisterTiles::call(const Pass& pass) {
  // A function is specialised on the innermost loop's small constants. All else is a parameter.
  Pass inside = pass;
  DepthLoop& innermost = inside.depth.back();
  innermost.count = innermost.count / pass.format.group();
  const bool is_dense = innermost.stride == Expr(1);
  const bool is_short = is_unrolled(innermost, pass.format);
  Params params{{"a", &inside.a},       {"a_rows", &inside.a_rows},
                {"c", &inside.c},       {"c_rows", &inside.c_rows},
                {"rows", &inside.rows}, {"accumulates", &inside.accumulates}};
  const bool prefetches = pass.next_bytes != Expr(0);
  if (prefetches)
    append(params, Params{{"next_b", &inside.next_b}, {"next_bytes", &inside.next_bytes}});
  for (Expr& pointer : inside.b) params.emplace_back("b", &pointer);
  if (auto& pairing = inside.pairing) {
    append(params, Params{{"groups", &pairing->groups},
                          {"finishes", &pairing->finishes},
                          {"share", &pairing->share},
                          {"headers", &pairing->headers},
                          {"scales", &pairing->scales},
                          {"corrections", &pairing->corrections}});
  }
  for (DepthLoop& loop : inside.depth) {
    if (&loop != &innermost || !is_short) params.emplace_back("count", &loop.count);
    if (&loop != &innermost || !is_dense) params.emplace_back("stride", &loop.stride);
  }
  const std::string name = fmt::format("tile_{}x{}{}_depth{}{}{}{}{}", pass.format.product->name,
                                       pass.format.width, name_of(pass.format), pass.depth.size(),
                                       is_short ? fmt::format("_by{}", innermost.count.bits()) : "",
                                       is_dense ? "" : "_strided", pass.is_narrow ? "_narrow" : "",
                                       prefetches ? "" : "_cached");
  return call(name, params, [&] { return PassBuilder(context_, cpu_, inside).build(); });
}

Expr RegisterTiles::decode(const Pass& pass, Expr to) {
  const PanelFormat& format = pass.format;
  Exprs from = pass.b;
  Expr steps = pass.depth.back().count / format.group();
  Expr blocks = 1;
  for (const DepthLoop& loop : std::span(pass.depth).first(pass.depth.size() - 1))
    blocks = blocks * loop.count;
  Params params{{"to", &to}, {"blocks", &blocks}, {"steps", &steps}};
  for (Expr& pointer : from) params.emplace_back("b", &pointer);

  const int lanes = cpu_.lanes(pass.c.dtype());
  const auto decode_step = [&](Block& body, Expr block, Expr step) {
    for (int part = 0; part < format.updates(); ++part) {
      const Expr first = (step * format.updates() + part) * format.step_elements();
      for (int column = 0; column < format.width; column += lanes) {
        body.emplace_back(Store{
            to,
            first + column * format.product->terms + context_.lane(lanes * format.product->terms),
            format.load(from, block, step, part, column, lanes)});
      }
    }
  };
  return call("decode" + name_of(format), params, [&] {
    Block body;
    repeat(body, context_, blocks, [&](Block& per_block, Expr block) {
      repeat(per_block, context_, steps,
             [&](Block& per_step, Expr i) { decode_step(per_step, block, block * steps + i); });
    });
    return body;
  });
}

Expr RegisterTiles::call(const std::string& name, const Params& params,
                         const std::function<Block()>& body) {
  const Exprs args = mapped(params, [](const auto& param) { return *param.second; });
  if (!functions_.contains(name)) {
    Function function{.name = name, .kind = Function::Kind::Shared};
    for (const auto& [param, value] : params) {
      const bool is_count = value->type() == kIndex && std::string_view(param) != "stride";
      *value = context_.local(param, value->type(), is_count ? Expr(0) : Expr(),
                              is_count ? Expr(INT32_MAX) : Expr());
      function.params.push_back(*value);
    }
    function.body = body();
    functions_[name] = std::move(function);
  }
  return ir::call(context_, kIndex, name, args);
}

std::string RegisterTiles::name_of(const PanelFormat& format) {
  if (!format.is_encoded()) return "";
  add_unique(encodings_, format);
  return fmt::format("_format{}", position_of(encodings_, format));
}

std::vector<Function> RegisterTiles::functions() const {
  return mapped(functions_, [](const auto& entry) { return entry.second; });
}

}  // namespace plait::schedule

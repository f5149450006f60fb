#include "schedule/cpu/register_tile.hpp"

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "schedule/nest.hpp"
#include "target/tiles.hpp"

namespace plait::schedule {

using namespace ir;

namespace {

constexpr int kUnroll = 4;
/// An innermost loop of a fixed count up to this, such as a window's row, is unrolled entirely.
constexpr int64_t kLongestUnrolled = 12;
constexpr int kStepsPerPrefetch = 2;

bool is_unrolled(const DepthLoop& loop) {
  return loop.count.is_literal() && loop.count.bits() <= kLongestUnrolled;
}

class PassBuilder {
 public:
  /// `pass` is in terms of the function's parameters.
  PassBuilder(Context& context, const target::Cpu& cpu, Pass pass)
      : context_(context),
        pass_(std::move(pass)),
        dtype_(pass_.c.dtype()),
        lanes_(cpu.lanes(dtype_)),
        vectors_(pass_.width / lanes_),
        tallest_(target::tile_rows(cpu, vectors_)) {}

  /// The rows are shared evenly among the fewest tiles, so that no tile is left nearly empty.
  Block build() {
    Block block;
    const Expr tiles = let(block, "tiles", ceil_div(pass_.rows, tallest_));
    const Expr height = let(block, "height", pass_.rows / tiles);
    const Expr taller = let(block, "taller", pass_.rows - height * tiles);
    // The tiles share the prefetching of the next piece of `b`, which is as long as this one.
    ahead_ = variable(block, "ahead", 0);
    const int line = target::kCacheLine / size_of(dtype_);
    ahead_step_ =
        let(block, "ahead_step", min(ceil_div(kStepsPerPrefetch * pass_.width, tiles), line));

    const Expr first = variable(block, "first", 0);
    for (int rows = tallest_; rows >= 1; --rows) {
      const Expr count =
          select(eq(height, rows), tiles - taller, select(eq(height, rows - 1), taller, 0));
      repeat(block, context_, count, [&](Block& body, Expr) {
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

  Expr vector_at(Expr start, int vector) { return start + vector * lanes_ + context_.lane(lanes_); }

  void tile(Block& block, Expr first, int rows) {
    a_.clear();
    sums_.clear();
    for (int row = 0; row < rows; ++row) {
      a_.push_back(row_start(block, pass_.a, pass_.a_rows, first + row));
      for (int vector = 0; vector < vectors_; ++vector)
        sums_.push_back(variable(block, "sum", 0, Type(dtype_).with_lanes(lanes_)));
    }
    depth_loops(block, 0, 0, 0);

    If finish{.condition = pass_.accumulates};
    for (int row = 0; row < rows; ++row) {
      const Expr c = row_start(block, pass_.c, pass_.c_rows, first + row);
      for (int vector = 0; vector < vectors_; ++vector) {
        const Expr sum = sums_[row * vectors_ + vector];
        finish.then.emplace_back(
            Store{c, vector_at(0, vector), sum + load(c, vector_at(0, vector))});
        finish.otherwise.emplace_back(Store{c, vector_at(0, vector), sum});
      }
    }
    block.emplace_back(std::move(finish));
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
    const Expr b = let(block, "b", address(pass_.b, outer_step * loop.count * pass_.width));
    const auto steps = [&](Block& body, Expr from, int64_t count) {
      for (int i = 0; i < count; ++i) {
        if (i % kStepsPerPrefetch == 1) prefetch(body);
        step(body, in_a + (from + i) * loop.stride, b, (from + i) * pass_.width);
      }
    };
    if (is_unrolled(loop)) {
      steps(block, 0, loop.count.bits());
      return;
    }
    repeat(block, context_, loop.count / kUnroll,
           [&](Block& body, Expr i) { steps(body, i * kUnroll, kUnroll); });
    repeat(block, context_, loop.count % kUnroll,
           [&](Block& body, Expr i) { steps(body, loop.count / kUnroll * kUnroll + i, 1); });
  }

  void prefetch(Block& block) {
    block.emplace_back(Prefetch{address(pass_.next_b, ahead_)});
    block.emplace_back(Assign{{ahead_}, {ahead_ + ahead_step_}});
  }

  void step(Block& block, Expr in_a, Expr b, Expr in_b) {
    Assign update{.vars = sums_};
    for (Expr row : a_) {
      for (int vector = 0; vector < vectors_; ++vector) {
        const Expr x = load(row, in_a);
        const Expr y = load(b, vector_at(in_b, vector));
        const Expr sum = sums_[update.values.size()];
        update.values.push_back(is_float(dtype_) ? fma(x, y, sum) : x * y + sum);
      }
    }
    block.emplace_back(std::move(update));
  }

  Context& context_;
  Pass pass_;
  DType dtype_;
  int lanes_;
  int vectors_;
  int tallest_;
  Expr ahead_, ahead_step_;
  Exprs a_, sums_;  ///< Of the tile being built.
};

}  // namespace

Expr RegisterTiles::call(const Pass& pass) {
  // A function is specialised on the innermost loop's small constants. All else is a parameter.
  Pass inside = pass;
  const DepthLoop& innermost = pass.depth.back();
  const bool is_dense = innermost.stride == Expr(1);
  std::vector<std::pair<const char*, Expr*>> params{
      {"a", &inside.a},       {"a_rows", &inside.a_rows},          {"b", &inside.b},
      {"c", &inside.c},       {"c_rows", &inside.c_rows},          {"next_b", &inside.next_b},
      {"rows", &inside.rows}, {"accumulates", &inside.accumulates}};
  for (DepthLoop& loop : inside.depth) {
    const bool is_innermost = &loop == &inside.depth.back();
    if (!is_innermost || !is_unrolled(loop)) params.emplace_back("count", &loop.count);
    if (!is_innermost || !is_dense) params.emplace_back("stride", &loop.stride);
  }
  const Exprs args = mapped(params, [](const auto& param) { return *param.second; });
  const std::string name =
      fmt::format("tile_{}x{}_depth{}{}{}", name_of(pass.c.dtype()), pass.width, pass.depth.size(),
                  is_unrolled(innermost) ? fmt::format("_by{}", innermost.count.bits()) : "",
                  is_dense ? "" : "_strided");

  if (!functions_.contains(name)) {
    Function function{.name = name, .kind = Function::Kind::Shared};
    for (const auto& [param, value] : params) {
      const bool is_count = value->type() == kIndex && std::string_view(param) != "stride";
      *value = context_.local(param, value->type(), is_count ? Expr(0) : Expr(),
                              is_count ? Expr(INT32_MAX) : Expr());
      function.params.push_back(*value);
    }
    function.body = PassBuilder(context_, cpu_, inside).build();
    functions_[name] = std::move(function);
  }
  return ir::call(context_, kIndex, name, args);
}

std::vector<Function> RegisterTiles::functions() const {
  return mapped(functions_, [](const auto& entry) { return entry.second; });
}

}  // namespace plait::schedule

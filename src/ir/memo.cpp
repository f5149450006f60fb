#include "ir/memo.hpp"

#include <algorithm>
#include <atomic>

#include "ir/context.hpp"

namespace plait::ir {
namespace {

constexpr int kIndexBits = 14;

struct Entry {
  Op op = Op::Literal;
  Exprs args;
  uint64_t generation = 0;
  size_t facts = 0;
  Expr result;
};

std::atomic<uint64_t> current_generation = 1;

}  // namespace

Expr remembered(Op op, const Exprs& args, Expr (*work)(Op, const Exprs&)) {
  // Each result takes the place of whichever had its hash.
  thread_local std::vector<Entry> entries(size_t{1} << kIndexBits);
  auto hash = static_cast<size_t>(op);
  for (const Expr arg : args) hash = (hash + std::hash<Expr>()(arg)) * 0x9e3779b97f4a7c15U + 1;
  Entry& entry = entries[hash >> (64 - kIndexBits)];

  const uint64_t generation = current_generation.load(std::memory_order_relaxed);
  const size_t facts = std::ranges::max(args, {}, &Expr::id).context()->facts().size();
  if (entry.generation == generation && entry.facts == facts && entry.op == op &&
      entry.args == args)
    return entry.result;
  const Expr result = work(op, args);
  entry.op = op;
  entry.args = args;
  entry.generation = generation;
  entry.facts = facts;
  return entry.result = result;
}

void forget_results() { current_generation.fetch_add(1, std::memory_order_relaxed); }

}  // namespace plait::ir

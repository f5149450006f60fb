#include "schedule/gpu/dependent_launch.hpp"

#include <unordered_set>

#include "base/support.hpp"
#include "ir/builtin.hpp"
#include "ir/traverse.hpp"
#include "schedule/writer.hpp"

namespace plait::schedule::gpu {

using namespace ir;

namespace {

/// What one thread asks for.
constexpr int kPieceBytes = 4 << 10;

std::unordered_set<Expr> mentioned_in(const Block& block) {
  std::unordered_set<Expr> found;
  walk(block, [&](const Stmt& stmt) {
    for (Expr e : subexpressions(uses_of(stmt))) found.insert(e);
  });
  return found;
}

/// The groups that run first take the pieces in turn.
void fetch(BlockWriter& out, const Weight& weight, const For& groups, const For& members,
           const target::Gpu& gpu) {
  const int units = gpu.units;
  const int size = size_of(weight.pointer.dtype());
  const int64_t bytes = weight.count * size / target::kWidestAccess * target::kWidestAccess;
  if (bytes == 0 || bytes > gpu.tuning.most_prefetched_bytes) return;
  const Expr offset = (members.var * min(groups.end, units) + groups.var) * kPieceBytes;
  out.when((groups.var < units) & (offset < bytes), [&] {
    out.add(
        prefetch_bytes(address(weight.pointer, offset / size), min(bytes - offset, kPieceBytes)));
  });
}

}  // namespace

void start_early(Block& host, std::span<const Weight> weights, const target::Gpu& gpu) {
  if (!gpu.has_dependent_launch) return;
  for (Stmt& stmt : host) {
    auto* region = std::get_if<Device>(&stmt);
    if (region == nullptr) {
      for (Block* inner : blocks_of(stmt)) start_early(*inner, weights, gpu);
      continue;
    }
    auto& groups = std::get<For>(region->body.front());
    auto& members = std::get<For>(groups.body.front());
    const std::unordered_set<Expr> mentioned = mentioned_in(members.body);
    BlockWriter out(*members.var.context());
    for (const Weight& weight : weights) {
      if (mentioned.contains(weight.pointer)) fetch(out, weight, groups, members, gpu);
    }
    out.add(await_earlier_kernel(out.context()));
    const Block first = out.finish();
    members.body.insert(members.body.begin(), first.begin(), first.end());
  }
}

}  // namespace plait::schedule::gpu

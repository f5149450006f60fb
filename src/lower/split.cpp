#include <algorithm>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "lower/lower.hpp"

namespace plait::lower {

using namespace ir;

namespace {

/// The text, and what it does not show but division relies on: which indices are never negative,
/// and which never 0 either.
std::string identity_of(const Function& kernel) {
  std::string identity = to_string(kernel);
  for (const Expr param : kernel.params) {
    if (param.type().is_index())
      identity += "-0+"[std::clamp<int64_t>(range_of(param).low, -1, 1) + 1];
  }
  return identity;
}

class Splitter {
 public:
  explicit Splitter(const Function& mixed) : mixed_(mixed) {}

  void replace_regions(Block& block) {
    for (Stmt& stmt : block) {
      if (auto* region = std::get_if<Device>(&stmt)) {
        stmt = outline(std::move(*region));
        continue;
      }
      for (Block* inner : blocks_of(stmt)) replace_regions(*inner);
    }
  }

  std::vector<Function> take_kernels() { return std::move(kernels_); }

 private:
  Launch outline(Device region) {
    Function kernel{.kind = Function::Kind::Device,
                    .no_alias = mixed_.no_alias,
                    .body = std::move(region.body)};
    Launch launch{.kernel = region.kernel};
    // Extents are evaluated by the host, so what only they use is not an argument.
    for (Stmt& stmt : kernel.body) {
      auto* loop = std::get_if<For>(&stmt);
      if (loop == nullptr || loop->kind != For::Kind::Thread) continue;
      kernel.thread_axes.push_back(loop->var);
      launch.extents.push_back(std::exchange(loop->end, Expr()));
      const auto* members = loop->body.empty() ? nullptr : std::get_if<For>(&loop->body.front());
      if (members == nullptr || members->kind != For::Kind::Member) continue;
      kernel.thread_axes.push_back(members->var);
      launch.extents.push_back(members->end);
    }
    kernel.params = free_vars(kernel.body);
    std::ranges::stable_partition(kernel.params, [](Expr var) { return var.type().is_pointer(); });
    launch.args = kernel.params;

    const auto [entry, is_new] = names_.try_emplace(
        identity_of(kernel), fmt::format("{}_kernel{}", mixed_.name, kernels_.size()));
    launch.function = kernel.name = entry->second;
    if (is_new) kernels_.push_back(std::move(kernel));
    return launch;
  }

  const Function& mixed_;
  std::vector<Function> kernels_;
  /// By identity.
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace

void split_host_and_device(Module& module) {
  Function& mixed = module.functions.front();
  ensure(mixed.kind == Function::Kind::Mixed, "{} has been split already", mixed.name);
  Splitter splitter(mixed);
  splitter.replace_regions(mixed.body);
  mixed.kind = Function::Kind::Host;
  std::vector<Function> kernels = splitter.take_kernels();
  module.functions.insert(module.functions.begin() + 1, std::make_move_iterator(kernels.begin()),
                          std::make_move_iterator(kernels.end()));
}

}  // namespace plait::lower

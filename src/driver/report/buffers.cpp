#include "driver/report/buffers.hpp"

#include <unordered_map>

#include "base/support.hpp"
#include "ir/traverse.hpp"

namespace plait::driver {
namespace {

using namespace ir;
using ByPointer = std::unordered_map<Expr, PlannedBuffer>;

/// What the host asked for, before it was planned.
ByPointer requests_of(const Forms& forms) {
  ByPointer buffers;
  const Module mixed = lower::make_mixed(forms.schedule, forms.lowered.placement).module;
  walk(mixed.functions.front().body, [&](const Stmt& stmt) {
    const auto* request = std::get_if<Allocate>(&stmt);
    if (request == nullptr || (request->memory != Allocate::Memory::Global &&
                               request->memory != Allocate::Memory::Carried))
      return;
    buffers[request->pointer] = {{}, request->pointer.dtype(), request->count, -1, INT32_MAX, -1};
  });
  for (const auto& [tensor, pointer] : forms.schedule.pointers) {
    if (!buffers.contains(pointer)) continue;
    // One that is updated in place goes by what it becomes.
    Tensor& known = buffers.at(pointer).tensor;
    if (!known.defined() || known.id() < tensor.id()) known = tensor;
  }
  return buffers;
}

}  // namespace

std::vector<PlannedBuffer> planned_buffers(const Forms& forms,
                                           const std::vector<int>& kernel_of_launch) {
  ByPointer buffers = requests_of(forms);
  Exprs placed;
  Exprs slots;
  std::unordered_map<Expr, Exprs> reached;  // The buffers that each pointer may point into.
  const auto reach = [&](Expr pointer, Expr value) {
    for (Expr var : free_vars(value)) {
      for (Expr buffer : Exprs(reached[var])) add_unique(reached[pointer], buffer);
    }
  };
  const Overloaded visit{[&](const Let& let) {
                           if (!buffers.contains(let.var)) {
                             if (let.var.type().is_pointer()) reach(let.var, let.value);
                             return;
                           }
                           const Expr slot = let.value.op() == Op::Var ? let.value : let.var;
                           add_unique(slots, slot);
                           buffers.at(let.var).slot = position_of(slots, slot);
                           reached[let.var] = {let.var};
                           add_unique(placed, let.var);
                         },
                         [&](const Assign& assign) {
                           for (size_t n = 0; n < assign.vars.size(); ++n)
                             reach(assign.vars[n], assign.values[n]);
                         },
                         [&](const Launch& launch) {
                           if (launch.kernel >= forms.schedule.regions) return;
                           for (Expr arg : launch.args) {
                             for (Expr pointer : reached[arg]) {
                               PlannedBuffer& buffer = buffers.at(pointer);
                               buffer.first =
                                   std::min(buffer.first, kernel_of_launch[launch.kernel]);
                               buffer.last = std::max(buffer.last, kernel_of_launch[launch.kernel]);
                             }
                           }
                         },
                         [](const auto&) {}};
  walk(forms.lowered.module.functions.front().body,
       [&](const Stmt& stmt) { std::visit(visit, stmt.base()); });
  return filtered(mapped(placed, [&](Expr pointer) { return buffers.at(pointer); }),
                  [](const PlannedBuffer& buffer) { return buffer.last >= 0; });
}

}  // namespace plait::driver

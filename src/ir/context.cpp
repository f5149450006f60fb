#include "ir/context.hpp"

#include <deque>
#include <unordered_map>
#include <utility>

#include "base/error.hpp"
#include "base/support.hpp"
#include "ir/algebra.hpp"
#include "ir/memo.hpp"
#include "ir/operation.hpp"
#include "ir/traverse.hpp"
#include "plait/interrupt.hpp"

namespace plait::ir {
namespace {

/// The interned nodes. A compile makes up to millions, and looks up many more, so this is one array
/// in which a miss follows no pointer.
class NodeTable {
 public:
  /// The entry for nodes equal to this one. If it is null, the caller fills it in.
  const Expr::Node*& operator[](const Expr::Node& node) {
    if (2 * size_ >= slots_.size()) grow();
    const size_t hash = hash_of(node);
    Slot& slot = find(hash, [&](const Expr::Node& other) { return are_equal(node, other); });
    if (slot.node == nullptr) ++size_;
    slot.hash = hash;
    return slot.node;
  }

 private:
  struct Slot {
    size_t hash = 0;
    const Expr::Node* node = nullptr;
  };

  static size_t hash_of(const Expr::Node& node) {
    size_t hash = static_cast<size_t>(node.op) + 64 * static_cast<size_t>(node.immediate);
    if (node.tensor != nullptr) hash += 64 * static_cast<size_t>(node.tensor->id);
    for (Expr arg : node.args) hash = (hash * 31 + std::hash<Expr>()(arg)) ^ (hash >> 29U);
    hash *= 0x9e3779b97f4a7c15U;
    return hash ^ (hash >> 32U);
  }

  static bool are_equal(const Expr::Node& a, const Expr::Node& b) {
    return a.op == b.op && a.type == b.type && a.immediate == b.immediate && a.tensor == b.tensor &&
           a.args == b.args && a.name == b.name;
  }

  template <class Matches>
  Slot& find(size_t hash, Matches matches) {
    for (size_t place = hash;; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      if (slot.node == nullptr || (slot.hash == hash && matches(*slot.node))) return slot;
    }
  }

  void grow() {
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.node != nullptr) find(slot.hash, [](const Expr::Node&) { return false; }) = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(256);
  size_t size_ = 0;
};

struct Symbol {
  int64_t hint;
  Range range{0, kLargestSize};
  Expr value;
  int scope = 0;
  /// 0 for those bound on entry; otherwise, the later the larger.
  int time = 0;
};

}  // namespace

struct Context::State {
  std::deque<Expr::Node> nodes;
  NodeTable table;
  std::deque<TensorNode> tensors;
  std::deque<Operation> operations;
  std::vector<int> open_scopes{0};
  std::vector<std::vector<const TensorNode*>> binders{1};  ///< For each scope.
  std::unordered_map<Expr, Symbol> symbols;
  std::unordered_map<int, std::unordered_map<Expr, Expr>> shared_axes;
  std::vector<Fact> facts;
  Arbiter arbiter;
  std::vector<std::string> checks;
  std::vector<Origin> origins;
  std::vector<int> open_origins;
  uint32_t lookups = 0;
};

std::string Origin::text() const { return op + " " + quote(name); }

std::string describe_failure(std::string message, int64_t found, int64_t limit) {
  using Mark = std::pair<std::string_view, int64_t>;
  for (const auto& [mark, value] : {Mark("{found}", found), Mark("{limit}", limit)}) {
    // From the back, because the name of a node of the model comes first and may hold anything.
    const size_t at = message.rfind(mark);
    if (at != std::string::npos) message.replace(at, mark.size(), std::to_string(value));
  }
  return message;
}

Context::Context() : state_(std::make_unique<State>()) {
  // Terms are ordered by age, and equal kernels must not differ by which first used a vector.
  for (int lanes = 2; lanes <= 64; lanes *= 2) lane(lanes);
}
Context::~Context() { forget_results(); }

Expr Context::intern(Expr::Node node) {
  // Every pass makes expressions all the while, so none needs to poll for itself.
  if (++state_->lookups % 64 == 0) Interruptible::poll();
  const Expr::Node*& entry = state_->table[node];
  if (entry != nullptr) return {entry, 0};
  node.reads =
      node.op == Op::Read || node.op == Op::Load || node.op == Op::Checked || node.op == Op::Call;
  node.varies = node.reads || node.args.empty();
  for (Expr arg : node.args) {
    node.varies |= arg.node().varies;
    node.reads |= arg.node().reads;
  }
  node.id = static_cast<int>(state_->nodes.size()) + 1;
  node.context = this;
  entry = &state_->nodes.emplace_back(std::move(node));
  return {entry, 0};
}

Expr Context::new_var(std::string name, Type type, VarKind kind, Expr begin, Expr end) {
  state_->nodes.push_back({.op = Op::Var,
                           .type = type,
                           .name = std::move(name),
                           .var_kind = kind,
                           .begin = begin,
                           .end = end,
                           .id = static_cast<int>(state_->nodes.size()) + 1,
                           .context = this,
                           .varies = kind != VarKind::Symbol});
  return {&state_->nodes.back(), 0};
}

const TensorNode* Context::adopt(TensorNode tensor) {
  tensor.id = static_cast<int>(state_->tensors.size());
  tensor.context = this;
  if (current_origin() >= 0) tensor.label.origins = {current_origin()};
  return &state_->tensors.emplace_back(std::move(tensor));
}

Expr Context::symbol(std::string name, int64_t hint) {
  const Expr made = new_var(std::move(name), kIndex, VarKind::Symbol, {}, {});
  state_->symbols[made] = {.hint = hint, .value = made};
  return made;
}

Operation& Context::adopt(Operation operation) {
  return state_->operations.emplace_back(std::move(operation));
}

int Context::tensor_count() const { return static_cast<int>(state_->tensors.size()); }

Expr Context::late_symbol(std::string name, int64_t hint, bool may_be_negative, Expr end) {
  const Expr made = new_var(std::move(name), kIndex, VarKind::Symbol, {}, end);
  const int64_t high =
      end.defined() ? std::clamp<int64_t>(range_of(end).high - 1, 0, kLargestSize) : kLargestSize;
  state_->symbols[made] = {
      hint, {may_be_negative ? -kLargestSize : 0, high}, made, current_scope(), made.id()};
  return made;
}

int Context::enter_scope() {
  state_->open_scopes.push_back(static_cast<int>(state_->binders.size()));
  state_->binders.emplace_back();
  return current_scope();
}

void Context::leave_scope() { state_->open_scopes.pop_back(); }
int Context::current_scope() const { return state_->open_scopes.back(); }
std::vector<const TensorNode*>& Context::binders(int scope) { return state_->binders.at(scope); }

void Context::refuse(const std::string& message) {
  state_->checks.push_back(message);
  state_->facts.push_back(
      {boolean(false), static_cast<int>(state_->checks.size()) - 1, current_scope()});
}

int64_t Context::hint(Expr symbol) const {
  const Symbol& known = state_->symbols.at(symbol);
  if (known.value != symbol) return hinted(known.value);
  return std::clamp(known.hint, known.range.low, known.range.high);
}

Range Context::range_of_symbol(Expr symbol) const { return state_->symbols.at(symbol).range; }
Expr Context::value_of_symbol(Expr symbol) const { return state_->symbols.at(symbol).value; }

Expr Context::axis(Expr extent) { return new_var("k", kIndex, VarKind::Axis, 0, extent); }

Expr Context::shared_axis(int position, Expr extent) {
  Expr& axis = state_->shared_axes[position][extent];
  if (!axis.defined()) {
    const std::string name =
        position >= 0 ? fmt::format("i{}", position) : fmt::format("k{}", ~position);
    axis = new_var(name, kIndex, VarKind::Axis, 0, extent);
  }
  return axis;
}

Expr Context::local(std::string name, Type type, Expr begin, Expr end) {
  return new_var(std::move(name), type, VarKind::Local, begin, end);
}

Expr Context::lane(int lanes) {
  return lanes == 1 ? Expr(0) : intern({.op = Op::Lane, .type = kIndex.with_lanes(lanes)});
}

Expr Context::worker() { return intern({.op = Op::Worker, .type = kIndex}); }

void Context::require(Expr condition, const std::string& message) {
  condition = simplify(condition);
  if (condition.is_true()) return;
  if (condition.is_false()) throw ModelError(message);
  ensure(is_uniform(condition), "a fact must be about sizes");
  for (const Fact& fact : state_->facts) {
    if (fact.condition == condition && contains(state_->open_scopes, fact.scope)) return;
  }
  for (Expr part : conjuncts(condition)) learn(part);
  state_->facts.push_back({condition, add_check(message), current_scope()});
}

bool Context::expect(Expr condition, const std::string& message) {
  condition = simplify(condition);
  if (condition.is_literal()) return condition.is_true();
  if (state_->arbiter) return state_->arbiter(condition, message);
  require(condition, message);
  return true;
}

void Context::set_arbiter(Arbiter arbiter) { state_->arbiter = std::move(arbiter); }

/// Keeps what the simplifier can use: a symbol's value, or constant bounds on it.
void Context::learn(Expr condition) {
  const Op op = condition.op();
  if (op != Op::Eq && op != Op::Lt && op != Op::Le) return;
  if (!condition.arg(0).type().is_index()) return;
  const Expr slack = condition.arg(1) - condition.arg(0) - (op == Op::Lt ? 1 : 0);
  Exprs symbols = free_vars(slack);
  std::ranges::sort(symbols, [](Expr a, Expr b) { return precedes(b, a); });
  for (Expr symbol : symbols) {
    const auto line = linear_in(slack, symbol);
    if (!line || !line->stride.is_literal() || line->stride == Expr(0)) continue;
    Symbol& known = state_->symbols.at(symbol);
    // Code that runs before this fact is checked, or whether or not it is, must not lean on it.
    if (known.scope != current_scope() || known.time < state_->symbols.at(symbols[0]).time) return;
    const int64_t stride = line->stride.bits();
    if (op == Op::Eq) {
      const auto value = exact_quotient(-line->offset, stride);
      // A value that might be negative would lose the knowledge that the symbol is not.
      if (!value || (known.range.low >= 0 && !proves(*value >= 0))) continue;
      known.value = *value;
      return;
    }
    if (!line->offset.is_literal()) return;
    if (stride > 0) known.range.low = std::max(known.range.low, -(line->offset / stride).bits());
    if (stride < 0) known.range.high = std::min(known.range.high, (line->offset / -stride).bits());
  }
}

const std::vector<Fact>& Context::facts() const { return state_->facts; }

int Context::add_check(const std::string& message) {
  const int origin = current_origin();
  state_->checks.push_back(origin < 0 ? message : origins()[origin].text() + ": " + message);
  return static_cast<int>(state_->checks.size()) - 1;
}

const std::vector<std::string>& Context::checks() const { return state_->checks; }

void Context::enter_origin(Origin origin) {
  state_->open_origins.push_back(static_cast<int>(state_->origins.size()));
  state_->origins.push_back(std::move(origin));
}

void Context::leave_origin() { state_->open_origins.pop_back(); }

size_t Context::open_origins() const { return state_->open_origins.size(); }

int Context::current_origin() const {
  return state_->open_origins.empty() ? -1 : state_->open_origins.back();
}

const std::vector<Origin>& Context::origins() const { return state_->origins; }

}  // namespace plait::ir

// A builder makes a graph as any front end does. `source_of` transcribes that, so that each
// compile gets a graph of its own, with its own pinned sizes.
#include "base/deep_stack.hpp"
#include "frontend/builder/state.hpp"
#include "frontend/text/text.hpp"
#include "ir/algebra.hpp"
#include "ir/operation.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ops/ops.hpp"

namespace plait::build {
namespace {

void require_own(const State* owner, const State* user) {
  if (owner != nullptr && owner != user)
    fail<ModelError>("the operands come from different builders, and must all come from one");
}

Size combine(const Size& a, std::string_view function, const Size& b) {
  State* state = State::of(a) != nullptr ? State::of(a) : State::of(b);
  const bool divides = function == "//" || function == "%";
  if (divides && b.value() == 0) fail<ModelError>("the size {} is divided by 0", a.text());
  if (state == nullptr)
    return text::apply_named(function, {{*a.value(), true}, {*b.value(), true}}).expr.bits();
  if (divides)
    state->context().require(ne((*state)(b), 0),
                             "a size is divided by " + b.text() + ", which is 0");
  return state->wrap(text::apply_named(function, {{(*state)(a)}, {(*state)(b)}}).expr);
}

}  // namespace

ir::Tensor State::operator()(const Tensor& x) const {
  require_own(x.state_.get(), this);
  return ir::Tensor(static_cast<const ir::TensorNode*>(x.node_));
}

ir::Expr State::operator()(const Size& size) const {
  require_own(size.state_.get(), this);
  if (size.node_ == nullptr) return size.bits_;
  return {static_cast<const ir::Expr::Node*>(size.node_), 0};
}

text::Operand State::scalar(const Operand& operand, DType beside) const {
  if (const auto* number = std::get_if<double>(&operand.value)) return {*number, true};
  if (const auto* flag = std::get_if<bool>(&operand.value))
    return beside == DType::Bool ? text::Operand{ir::boolean(*flag)}
                                 : text::Operand{*flag ? 1 : 0, true};
  const auto* size = std::get_if<Size>(&operand.value);
  if (size == nullptr) fail<ModelError>("expected a number or a size, but found a tensor");
  const ir::Expr e = simplify((*this)(*size));
  if (e.is_literal()) return {e, true};
  return {beside == DType::Bool ? e : cast(beside, e)};
}

Tensor State::wrap(ir::Tensor tensor) {
  Tensor handle;
  handle.state_ = shared_from_this();
  handle.node_ = &tensor.node();
  return handle;
}

Size State::wrap(ir::Expr size) {
  Size handle(size.bits());
  if (size.is_literal()) return handle;
  handle.state_ = shared_from_this();
  handle.node_ = &size.node();
  return handle;
}

std::optional<int64_t> Size::value() const {
  return state_ ? simplify((*state_)(*this)).integer() : bits_;
}
std::string Size::text() const {
  return state_ ? ir::to_string(simplify((*state_)(*this))) : std::to_string(bits_);
}

Size operator+(const Size& a, const Size& b) { return combine(a, "+", b); }
Size operator-(const Size& a, const Size& b) { return combine(a, "-", b); }
Size operator*(const Size& a, const Size& b) { return combine(a, "*", b); }
Size operator/(const Size& a, const Size& b) { return combine(a, "//", b); }
Size operator%(const Size& a, const Size& b) { return combine(a, "%", b); }
Size min(const Size& a, const Size& b) { return combine(a, "min", b); }
Size max(const Size& a, const Size& b) { return combine(a, "max", b); }

bool is_same(const Size& a, const Size& b) {
  if (a.value() || b.value()) return a.value() == b.value();
  return State::of(a) == State::of(b) && (a - b).value() == 0;
}

DType Tensor::dtype() const { return (*state_)(*this).dtype(); }
int Tensor::rank() const { return (*state_)(*this).rank(); }
std::string Tensor::text() const { return ops::describe((*state_)(*this)); }
Shape Tensor::shape() const {
  return mapped(ops::shape_of((*state_)(*this)), [&](ir::Expr size) { return state_->wrap(size); });
}

Builder::Builder() : state_(std::make_shared<State>()) {}

Size Builder::size(const std::string& name, int64_t hint) {
  ir::Expr& symbol = state_->sizes[name];
  if (!symbol.defined()) symbol = state_->context().symbol(name, hint);
  return state_->wrap(symbol);
}

Tensor Builder::input(const std::string& name, DType dtype, const Shape& shape) {
  State& state = *state_;
  const auto has_the_name = [&](ir::Tensor other) { return other.label().name == name; };
  if (name.empty() || std::ranges::any_of(state.graph.inputs, has_the_name))
    fail<ModelError>("each input needs a name of its own, and {} is not one", quote(name));
  ir::Shape sizes = state(shape);
  ops::valid_shape(state.context(), sizes);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const ir::Expr formula = sizes[axis];
    const auto named =
        formula.op() == ir::Op::Var ? state.sizes.find(formula.name()) : state.sizes.end();
    if (formula.is_literal() || (named != state.sizes.end() && named->second == formula)) continue;
    sizes[axis] = state(size(fmt::format("{}_dim{}", name, axis), hinted(formula)));
    state.context().require(
        eq(sizes[axis], formula),
        fmt::format("axis {} of {} must have {} elements", axis, quote(name), to_string(formula)));
  }
  return state.wrap(
      state.graph.inputs.emplace_back(ir::input(state.context(), name, dtype, sizes)));
}

Tensor Builder::constant(const Array& array) {
  if (array.location() != Location()) fail<ModelError>("a constant must be in host memory");
  ops::valid_shape(state_->context(), {array.shape().begin(), array.shape().end()});
  return state_->wrap(ir::constant(state_->context(), array));
}

Tensor Builder::full(const Shape& shape, const Operand& value, DType dtype) {
  const ir::Expr element = text::apply_named(name_of(dtype), {state_->scalar(value, dtype)}).expr;
  return state_->wrap(ops::full(state_->context(), (*state_)(shape), element));
}

Tensor Builder::arange(const Operand& start, const Operand& stop, const Operand& step,
                       DType dtype) {
  if (dtype == DType::Bool) fail<ModelError>("a range holds numbers, not bools");
  // Counted in f16 or i8, the bounds would round or wrap.
  const DType wide = !is_float(dtype) ? DType::I64 : dtype == DType::F64 ? dtype : DType::F32;
  const auto bound = [&](const Operand& operand) {
    return as_type(state_->scalar(operand, wide), wide, "each bound");
  };
  return state_->wrap(
      ops::astype(ops::arange(state_->context(), bound(start), bound(stop), bound(step)), dtype));
}

void Builder::require_equal(const Size& a, const Size& b) {
  state_->context().require(eq((*state_)(a), (*state_)(b)),
                            fmt::format("{} must equal {}", a.text(), b.text()));
}

void Builder::require_at_most(const Size& a, const Size& b) {
  state_->context().require((*state_)(a) <= (*state_)(b),
                            fmt::format("{} must be at most {}", a.text(), b.text()));
}

void Builder::set_origin(const std::string& op, const std::string& name) {
  ir::Context& context = state_->context();
  if (context.open_origins() > 0) context.leave_origin();
  context.enter_origin({op, name});
}

void Builder::output(const std::string& name, const Tensor& tensor) {
  std::vector<ir::Output>& outputs = state_->graph.outputs;
  if (std::ranges::find(outputs, name, &ir::Output::name) != outputs.end())
    fail<ModelError>("there is an output named {} already", quote(name));
  const ir::Tensor value = (*state_)(tensor);
  if (value.label().name.empty()) value.label().name = name;
  outputs.push_back({name, value, value.shape()});
}

frontend::Source source_of(const State& state) {
  ir::Graph graph = state.graph;
  if (graph.outputs.empty()) fail<ModelError>("the model has no outputs, and needs at least one");
  for (const auto& entry : state.sizes) {
    const auto has_it = [&](ir::Tensor input) { return contains(input.shape(), entry.second); };
    if (std::ranges::none_of(graph.inputs, has_it))
      fail<ModelError>("the size {} must be the whole size of an axis of some input",
                       quote(entry.first));
  }
  graph.binders = mapped(graph.context->binders(0),
                         [](const ir::TensorNode* node) { return ir::Tensor(node); });
  return on_deep_stack([&] { return frontend::Source(text::transcribe(graph)); });
}

Tensor named(const Tensor& x, const std::string& name) {
  State& state = State::of(x);
  // An input's or an output's name is taken, so that tensor gets a view.
  const ir::Tensor tensor =
      state(x).label().name.empty() ? state(x) : ops::map(state(x), [](ir::Expr e) { return e; });
  tensor.label().name = name;
  return state.wrap(tensor);
}

Size size_from(const Tensor& x) {
  State& state = State::of(x);
  ops::require_type(state(x), ops::Elements::Integer, "a size");
  ops::item(state(x), "a size");
  constexpr int64_t kTypicalSize = 32;
  return state.wrap(ir::read_sizes(state(x), "size", kTypicalSize)[0]);
}

}  // namespace plait::build

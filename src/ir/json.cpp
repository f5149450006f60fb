// The expressions of all the functions form one table, oldest first, and are referred to by their
// positions in it; a literal is a string such as "f32 0.5". They are read back as they stand, not
// simplified. `fields` lists the parts of each statement once, for both directions.
#include "ir/json.hpp"

#include <charconv>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/support.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "ir/verify.hpp"

namespace plait::ir {
namespace {

constexpr std::string_view kFormat = "plait.functions";
constexpr int kVersion = 1;
/// Printers recurse over expressions and blocks.
constexpr int kMostHeight = 4096;
constexpr int kMostDepth = 400;
constexpr int kMostLanes = 256;

using Names = std::vector<std::string_view>;

const Names kStatements{"let",      "assign",   "store", "for",    "if",     "allocate", "atomic",
                        "evaluate", "prefetch", "check", "device", "launch", "copy",     "barrier"};
static_assert(std::variant_size_v<Stmt::variant> == 14);

Names names_of(For::Kind) { return {"serial", "thread", "member", "unrolled"}; }
Names names_of(Allocate::Memory) { return {"stack", "shared", "worker", "global", "carried"}; }
Names names_of(Atomics) {
  return mapped(kAllAtomics, [](Atomics kind) { return name_of(kind); });
}
Names names_of(Function::Kind) { return {"mixed", "host", "device", "shared"}; }
Names names_of(VarKind) { return {"symbol", "axis", "local"}; }
Names names_of(Op) {
  Names names;
  for (int op = 0; op <= static_cast<int>(Op::Call); ++op)
    names.push_back(info(static_cast<Op>(op)).name);
  return names;
}

/// An expression that may be undefined; and one that must be a variable.
struct Optional {
  Expr& e;
};
struct Variable {
  Expr& e;
  bool is_optional = false;
};

template <class Visit>
void fields(Stmt& stmt, Visit& f) {
  std::visit(
      Overloaded{
          [&](Let& s) { f("var", Variable{s.var})("value", s.value)("mutable", s.is_mutable); },
          [&](Assign& s) { f("vars", s.vars)("values", s.values); },
          [&](Store& s) {
            f("pointer", s.pointer)("index", s.index)("value", s.value)("guard", s.guard)(
                "streams", s.streams);
          },
          [&](For& s) {
            f("loop", s.kind)("var", Variable{s.var})("begin", s.begin)("end", Optional{s.end});
            f("proceed", Optional{s.proceed})("body", s.body);
          },
          [&](If& s) { f("condition", s.condition)("then", s.then)("else", s.otherwise); },
          [&](Allocate& s) {
            f("pointer", Variable{s.pointer})("count", s.count)("memory", s.memory);
          },
          [&](Atomic& s) {
            f("operation", s.op)("implementation", s.implementation)("pointer", s.pointer);
            f.type("type", s.pointer.dtype());
            f("index", s.index)("value", s.value)("previous", Variable{s.previous, true});
          },
          [&](Evaluate& s) { f("call", s.call); },
          [&](Prefetch& s) { f("address", s.address); },
          [&](Check& s) {
            f("condition", s.condition)("check", s.check)("found", s.found)("limit", s.limit);
          },
          [&](Device& s) { f("kernel", s.kernel)("body", s.body); },
          [&](Launch& s) {
            f("function", s.function)("kernel", s.kernel)("args", s.args)("extents", s.extents);
            f("reach", Optional{s.reach});
          },
          [&](Copy& s) {
            f("to", s.to)("from", s.from)("count", s.count)("guard", s.guard)("async", s.is_async);
          },
          [](Barrier&) {},
      },
      stmt.base());
}

template <class Visit>
void fields(Function& function, Visit& f) {
  f("name", function.name)("kind", function.kind)("params", function.params);
  f("thread_axes", function.thread_axes)("no_alias", function.no_alias)("body", function.body);
}

// Writing.

using Positions = std::unordered_map<Expr, size_t>;

Json reference_to(Expr e, const Positions& positions) {
  if (!e.defined()) return nullptr;
  if (!e.is_literal()) return positions.at(e);
  // A NaN goes by its bits.
  const bool is_real = e.type().is_float() && !std::isnan(e.real());
  return to_string(e.type()) +
         (is_real ? fmt::format(" {}", e.real())
                  : fmt::format(" {}{}", e.type().is_float() ? "#" : "", e.bits()));
}

struct Writer {
  const Positions& positions;
  Json object = Json::object();

  template <class T>
  Writer& operator()(const char* key, T&& value) {
    object[key] = json_of(value);
    return *this;
  }
  void type(const char* key, DType dtype) { object[key] = name_of(dtype); }

  Json json_of(Expr e) const { return reference_to(e, positions); }
  Json json_of(Optional part) const { return json_of(part.e); }
  Json json_of(Variable part) const { return json_of(part.e); }
  static Json json_of(const std::string& text) { return json_text(text); }
  static Json json_of(std::integral auto value) { return value; }
  template <class Enum>
    requires std::is_enum_v<Enum>
  static Json json_of(Enum value) {
    return names_of(value).at(static_cast<size_t>(value));
  }
  template <class T>
  Json json_of(std::vector<T>& items) const {
    Json array = Json::array();
    for (T& item : items) array.push_back(json_of(item));
    return array;
  }
  Json json_of(Stmt& stmt) const {
    Writer inner{positions};
    inner.object["statement"] = kStatements.at(stmt.index());
    fields(stmt, inner);
    return std::move(inner.object);
  }
  Json json_of(Function& function) const {
    Writer inner{positions};
    fields(function, inner);
    return std::move(inner.object);
  }
};

/// By age, with the bounds of variables too.
Exprs expressions_in(const Module& module) {
  Exprs pending;
  for (const Function& function : module.functions) {
    append(pending, function.params);
    append(pending, function.thread_axes);
    walk(function.body, [&](const Stmt& stmt) {
      append(pending, uses_of(stmt));
      pending.push_back(definition_of(stmt));
    });
  }
  std::map<int, Expr> found;
  while (!pending.empty()) {
    const Expr e = pending.back();
    pending.pop_back();
    if (!e.defined() || e.is_literal() || !found.emplace(e.id(), e).second) continue;
    append(pending, e.args());
    append(pending, Exprs{e.node().begin, e.node().end});
  }
  return mapped(found, [](const auto& entry) { return entry.second; });
}

Json write_expression(Expr e, const Positions& positions) {
  Writer out{positions};
  out("op", e.op())("type", to_string(e.type()));
  if (e.op() == Op::Var || e.op() == Op::Call) out("name", e.name());
  if (e.op() == Op::Checked) out("check", e.immediate());
  if (e.op() != Op::Var) return std::move(out("args", Exprs(e.args())).object);
  out("kind", e.node().var_kind)("begin", e.node().begin)("end", e.node().end);
  if (is_var(e, VarKind::Symbol))
    out("hint", e.context()->hint(e))("may_be_negative", e.context()->range_of_symbol(e).low < 0);
  return std::move(out.object);
}

// Reading.

/// "f32", "f32*", "indexx8"
Type type_from(std::string_view text, const JsonView& place) {
  int lanes = 1;
  if (const size_t mark = text.rfind('x'); mark != std::string::npos && mark + 1 < text.size()) {
    std::from_chars(text.data() + mark + 1, text.data() + text.size(), lanes);
  }
  std::vector<Type> scalars{kIndex};
  for (const DType dtype : all_dtypes())
    append(scalars, std::vector<Type>{dtype, pointer_to(dtype)});
  for (const Type scalar : scalars) {
    if (lanes >= 1 && lanes <= kMostLanes && to_string(scalar.with_lanes(lanes)) == text)
      return scalar.with_lanes(lanes);
  }
  place.refuse(R"(a type, such as "f32", "f32x8", "f32*" or "index")");
}

template <class Number>
Number number_from(std::string_view text, const JsonView& place) {
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size())
    place.refuse(R"(a literal, such as "f32 0.5")");
  return value;
}

bool has_arity(Op op, size_t count, Type type) {
  if (op == Op::Call) return true;
  if (op == Op::Shuffle) return count == 2U + type.lanes;
  if (op == Op::Lane || op == Op::Worker) return count == 0;
  if (op == Op::Load) return count == 4;
  if (op == Op::Fma || op == Op::Select) return count == 3;
  if (op == Op::Add || op == Op::Mul) return count == 2 || (count > 2 && type.is_index());
  const bool is_unary =
      op == Op::Neg || op == Op::Abs || op == Op::Not || (op >= Op::Cast && op <= Op::Round);
  return count == (is_unary ? 1 : 2) && op > Op::Operand && op != Op::Read && op != Op::Reduce;
}

class Table {
 public:
  Table(Context& context, const JsonView& entries) : context_(context) {
    const std::vector<JsonView> items = entries.items();
    for (const JsonView& item : items) {
      const Expr e = exprs_.emplace_back(read(item));
      int& height = heights_[e];
      for (const Expr part : e.args()) height = std::max(height, heights_[part] + 1);
      for (const Expr part : {e.node().begin, e.node().end})
        height = part.defined() ? std::max(height, heights_[part] + 1) : height;
      if (height > kMostHeight)
        item.report(fmt::format("this is more than {} operations deep", kMostHeight));
    }
    // Only now, since it makes expressions, and would change the order of those still to come.
    for (size_t n = 0; n < items.size(); ++n) check_types(exprs_[n], items[n]);
  }

  Expr operator[](const JsonView& json) const {
    if (json.raw().is_number()) return exprs_[json.integer(0, std::ssize(exprs_) - 1)];
    if (!json.raw().is_string()) json.refuse("an earlier expression's position, or a literal");
    const std::string text = json.text();
    const size_t space = std::min(text.find(' '), text.size());
    const Type type = type_from(text.substr(0, space), json);
    if (type.is_pointer() || type.is_vector()) json.refuse("a literal of a scalar type");
    const std::string_view value = std::string_view(text).substr(std::min(space + 1, text.size()));
    if (!type.is_float()) return literal(type, number_from<int64_t>(value, json));
    if (value.starts_with('#'))
      return literal_from_bits(type, number_from<int64_t>(value.substr(1), json));
    return literal(type, number_from<double>(value, json));
  }

  Expr optional(const JsonView& json) const {
    return json.raw().is_null() ? Expr() : (*this)[json];
  }

 private:
  Expr read(const JsonView& json) {
    const Type type = type_from(json["type"].text(), json["type"]);
    const auto op = static_cast<Op>(json["op"].choice(ops_));
    if (op == Op::Var) return variable(json, type);
    const JsonView args = json["args"];
    Expr::Node node{.op = op, .type = type};
    for (const JsonView& arg : args.items()) node.args.push_back((*this)[arg]);
    if (!has_arity(op, node.args.size(), type))
      json.report(
          fmt::format("a function has no {} of {} operands", info(op).name, node.args.size()));
    if (op == Op::Call) node.name = json["name"].text();
    if (op == Op::Checked)
      node.immediate = json["check"].integer(0, std::ssize(context_.checks()) - 1);
    return context_.intern(std::move(node));
  }

  Expr variable(const JsonView& json, Type type) {
    const auto kind = static_cast<VarKind>(json["kind"].choice(names_of(VarKind())));
    const Expr begin = optional(json["begin"]);
    const Expr end = optional(json["end"]);
    for (const Expr bound : {begin, end}) {
      if (bound.defined() && !bound.type().is_index())
        json.report("a variable's bounds must be indices");
    }
    if (kind == VarKind::Symbol)
      return context_.late_symbol(json["name"].text(), json["hint"].integer(),
                                  json["may_be_negative"].flag(), end);
    // The number keeps variables of one name apart.
    return context_.intern({.op = Op::Var,
                            .type = type,
                            .immediate = std::ssize(exprs_),
                            .name = json["name"].text(),
                            .var_kind = kind,
                            .begin = begin,
                            .end = end});
  }

  static void check_types(Expr e, const JsonView& json) {
    try {
      if (with_args(e, e.args()).type().scalar() == e.type().scalar()) return;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reported below
    }
    json.report(fmt::format("{} of {} does not give {}", info(e.op()).name,
                            join(e.args(), " and ", [](Expr arg) { return to_string(arg.type()); }),
                            to_string(e.type())));
  }

  Context& context_;
  Names ops_ = names_of(Op());
  Exprs exprs_;
  std::unordered_map<Expr, int> heights_;
};

template <size_t kIndex = 0>
Stmt statement_numbered(size_t number) {
  if constexpr (kIndex + 1 < std::variant_size_v<Stmt::variant>) {
    if (number != kIndex) return statement_numbered<kIndex + 1>(number);
  }
  return std::variant_alternative_t<kIndex, Stmt::variant>{};
}

struct Reader {
  const Table& table;
  const JsonView& object;

  template <class T>
  Reader& operator()(const char* key, T&& value) {
    read(object[key], value);
    return *this;
  }
  void type(const char* key, DType dtype) const {
    if (object[key].text() != name_of(dtype))
      object[key].refuse(fmt::format("the pointer's type, {}", name_of(dtype)));
  }

  void read(const JsonView& json, Expr& e) const { e = table[json]; }
  void read(const JsonView& json, Optional part) const { part.e = table.optional(json); }
  void read(const JsonView& json, Variable part) const {
    part.e = part.is_optional ? table.optional(json) : table[json];
    if (part.e.defined() && part.e.op() != Op::Var) json.refuse("a variable");
  }
  static void read(const JsonView& json, std::string& text) { text = json.text(); }
  static void read(const JsonView& json, bool& flag) { flag = json.flag(); }
  static void read(const JsonView& json, int& value) {
    value = static_cast<int>(json.integer(-1, INT32_MAX));
  }
  template <class Enum>
    requires std::is_enum_v<Enum>
  static void read(const JsonView& json, Enum& value) {
    value = static_cast<Enum>(json.choice(names_of(Enum())));
  }
  template <class T>
  void read(const JsonView& json, std::vector<T>& items) const {
    for (const JsonView& item : json.items()) read(item, items.emplace_back());
  }
  void read(const JsonView& json, Stmt& stmt) const {
    if (json.depth() > kMostDepth) json.refuse("less deep nesting");
    stmt = statement_numbered(json["statement"].choice(kStatements));
    Reader inner{table, json};
    fields(stmt, inner);
    const auto* assign = std::get_if<Assign>(&stmt);
    if (assign != nullptr && assign->vars.size() != assign->values.size())
      json.report("expected a value for each variable");
    const auto* store = std::get_if<Store>(&stmt);
    if (store != nullptr && !(store->pointer.type().is_pointer() && store->index.type().is_index()))
      json.report("a store takes a pointer and an index");
  }
  void read(const JsonView& json, Function& function) const {
    Reader inner{table, json};
    fields(function, inner);
    if (!std::ranges::all_of(function.params, [](Expr e) { return e.op() == Op::Var; }))
      json["params"].refuse("variables");
  }
};

}  // namespace

std::string to_json(const Module& module) {
  Positions positions;
  Json expressions = Json::array();
  for (const Expr e : expressions_in(module)) {
    expressions.push_back(write_expression(e, positions));
    positions.emplace(e, positions.size());
  }
  Writer file{positions, json_file(kFormat, kVersion)};
  file("checks", std::vector(module.context->checks()));
  file.object["expressions"] = std::move(expressions);
  return file("functions", std::vector(module.functions)).object.dump() + "\n";
}

Module module_from_json(std::string_view text) {
  const JsonFile file(text, "", kFormat, kVersion);
  const JsonView root = file.root();
  Module module{std::make_shared<Context>()};
  const JsonView checks = root["checks"];
  for (const JsonView& check : checks.items()) module.context->add_check(check.text());
  const Table table(*module.context, root["expressions"]);
  Reader{table, root}("functions", module.functions);
  if (module.functions.empty()) root["functions"].report("expected at least one function");
  try {
    verify(module);
  } catch (const InternalError& error) {
    const std::string_view fault = error.what();
    root["functions"].report(fault.substr(fault.find(": ") + 2));
  }
  return module;
}

}  // namespace plait::ir

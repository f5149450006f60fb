// Kernels and their statements. The printer writes the name of whatever definition it needs, and
// the prelude supplies it from the dialect's table.
#include "codegen/c_family/source.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/support.hpp"
#include "codegen/c_family/expressions.hpp"
#include "codegen/c_family/prelude.hpp"
#include "ir/traverse.hpp"
#include "target/atomics.hpp"

namespace plait::codegen {
namespace c_family {
namespace {

using ir::Expr;
using ir::Exprs;

const Dialect& dialect_of(const target::Gpu& gpu) {
  constexpr std::array kDialects{cuda, hip, opencl};  // In the order of target::Dialect.
  return kDialects.at(static_cast<size_t>(gpu.dialect))();
}

/// What the definitions for an atomic update begin with.
std::string_view method_name(const ir::Atomic& atomic) {
  using enum target::AtomicMethod;
  ensure(atomic.implementation != Atomics::Cpu, "an atomic has not been retargeted to a GPU");
  switch (
      target::require_atomic(atomic.implementation, info(atomic.op).name, atomic.pointer.dtype())) {
    case Native: return "atomic";
    case NegatedAdd: return "negated";
    case Swap: return "swapping";
    default: return "word_swapping";
  }
}

/// The type of a scalar argument's bits, which lie at the low end of its 64.
DType bits_type(DType dtype) {
  const int bytes = size_of(dtype);
  return bytes == 1 ? DType::U8 : bytes == 2 ? DType::U16 : bytes == 4 ? DType::U32 : DType::I64;
}

class KernelPrinter {
 public:
  KernelPrinter(const ir::Function& kernel, const target::Gpu& gpu)
      : kernel_(kernel),
        gpu_(gpu),
        dialect_(dialect_of(gpu)),
        out_(kernel, dialect_),
        needs_(kernel.needs) {}

  KernelSource print() {
    const ir::ThreadLoops loops = thread_loops(kernel_);
    source_.name = kernel_.name;
    source_.checks = needs_.checks;
    source_.starts_early = needs_.starts_early;
    source_.threads = static_cast<int>(loops.members.end.bits());
    const std::string body = out_.block([&] {
      for (const Expr param : kernel_.params)
        param.type().is_pointer() ? take_pointer(param) : take_scalar(param);
      declare_shared_memory();
      line("const index_t {} = {};", out_.define(loops.groups.var), dialect_.group);
      line("const index_t {} = {};", out_.define(loops.members.var), dialect_.thread);
      print(loops.members.body);
    });
    parameters_.push_back(fmt::format("{}i64* status", dialect_.qualifiers.front()));
    require_room_for_parameters();
    source_.text = fmt::format(
        "{}{}\n{}(\n    {}) {}",
        needs_.fixed_subgroup ? fmt::format(fmt::runtime(dialect_.subgroup_size), gpu_.subgroup)
                              : "",
        fmt::format(fmt::runtime(dialect_.kernel), source_.threads), kernel_.name,
        join(parameters_, ",\n    ", std::identity()), body);
    return source_;
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    out_.line(fmt::format(format, std::forward<Args>(args)...));
  }

  void require_room_for_parameters() const {
    const int words = source_.parameters() + (dialect_.has_offsets ? source_.pointers : 0);
    if (8 * words <= gpu_.parameter_bytes) return;
    fail<UnsupportedError>(
        "a kernel takes {} tensors and {} sizes, and {} has only {} bytes for parameters; pin some "
        "of the model's sizes",
        source_.pointers, source_.scalars, gpu_.name, gpu_.parameter_bytes);
  }

  void take_pointer(Expr param) {
    ++source_.pointers;
    const std::string restrict =
        contains(needs_.restricted, param) ? fmt::format(" {}", dialect_.restrict) : "";
    const std::string type = out_.type_of(param);
    const std::string name = out_.define(param);
    if (!dialect_.has_offsets)
      return parameters_.push_back(fmt::format("{}{} {}", type, restrict, name));
    parameters_.push_back(fmt::format("{0}{1} {2}_buffer, i64 {2}_offset",
                                      out_.pointer_type(param, "u8"), restrict, name));
    line("{0} const {1} = ({0})({1}_buffer + {1}_offset);", type, name);
  }

  void take_scalar(Expr param) {
    ++source_.scalars;
    const std::string name = out_.define(param);
    const Code slot{name + "_bits"};
    parameters_.push_back("i64 " + slot.text);
    const DType bits = bits_type(param.dtype());
    const Code value = param.type().is_index()
                           ? converted("index_t", slot)
                           : bitcast(param.dtype(), bits, cast(bits, DType::I64, slot));
    line("const {} {} = {};", out_.type_of(param), name, value.text);
  }

  void declare_shared_memory() {
    for (const ir::Allocate& allocation : shared_allocations(kernel_)) {
      const DType dtype = allocation.pointer.dtype();
      const std::string name = out_.define(allocation.pointer);
      if (needs_.dynamic_shared) {
        line("{0}* const {1} = ({0}*)(dynamic_shared + {2});", stored_name(dtype), name,
             source_.dynamic_shared_bytes);
        source_.dynamic_shared_bytes += static_cast<int>(padded_bytes(allocation));
      } else {
        line("{} {} {} {}[{}];", dialect_.shared, dialect_.aligned, stored_name(dtype), name,
             padded_bytes(allocation) / size_of(dtype));
      }
    }
  }

  void print(const ir::Block& block) {
    for (const ir::Stmt& stmt : block)
      std::visit([&](const auto& kind) { this->print(kind); }, stmt.base());
  }

  std::string braces(const ir::Block& block) {
    return out_.block([&] { print(block); });
  }

  void print(const ir::Let& let) {
    Code value = out_.evaluate({let.value})[0];
    const std::string type = out_.type_of(let.var);
    const bool is_pointer = let.var.type().is_pointer();
    if (is_pointer && let.var.type() != let.value.type()) value = converted(type, value);
    const std::string qualified = let.is_mutable ? type
                                  : is_pointer   ? type + " const"
                                                 : "const " + type;
    line("{} {} = {};", qualified, out_.define(let.var), value.text);
    if (!let.is_mutable) out_.remember(let.value, let.var);
  }

  void print(const ir::Assign& assign) {
    Codes values = out_.evaluate(assign.values);
    for (size_t i = 1; i < values.size(); ++i) {
      const Exprs changed(assign.vars.begin(), assign.vars.begin() + i);
      if (depends_on_any(assign.values[i], changed))
        values[i] = out_.hold(assign.values[i], values[i]);
    }
    const Codes vars = out_.evaluate(assign.vars);
    for (size_t i = 0; i < vars.size(); ++i) {
      if (assign.vars[i].type() != assign.values[i].type())
        values[i] = converted(out_.type_of(assign.vars[i]), values[i]);
      line("{} = {};", vars[i].text, values[i].text);
    }
  }

  void print(const ir::Store& store) {
    if (store.guard.is_false()) return;
    const Codes parts = out_.evaluate({store.guard, store.pointer, store.index, store.value});
    line("{}{} = {};", store.guard.is_true() ? "" : fmt::format("if ({}) ", parts[0].text),
         element(parts[1], parts[2]).text, parts[3].text);
  }

  void print(const ir::Copy& copy) {
    const Codes parts = out_.evaluate({copy.to, copy.from, copy.guard});
    const DType dtype = copy.from.dtype();
    const int bytes = copy.count * size_of(dtype);
    ensure(bytes == 4 || bytes == 8 || bytes == 16, "{} copies {} bytes at once", kernel_.name,
           bytes);
    if (copy.is_async)
      return line("{};", call(fmt::format("copy_{}_bytes_async", bytes), parts).text);

    const std::string chunk = fmt::format("b{}", 8 * bytes);
    const auto in_registers = [&](Expr at) { return out_.pointers().space_of(at) == Space::Stack; };
    const auto whole = [&](Expr at, const Code& code) {
      return prefix("*", converted(out_.pointer_type(at, chunk), code));
    };
    const auto elements = [&](Expr at) {
      return fmt::format("{}_{}", bytes / size_of(at.dtype()),
                         at.dtype() == DType::Bool ? "u8" : name_of(at.dtype()));
    };
    Code value = in_registers(copy.from) ? call("pack_" + elements(copy.from), {parts[1]})
                                         : whole(copy.from, parts[1]);
    if (!copy.guard.is_true()) value = choice(parts[2], value, call("zero_" + chunk, {}));
    if (in_registers(copy.to))
      return line("{};", call("unpack_" + elements(copy.to), {parts[0], value}).text);
    line("{} = {};", whole(copy.to, parts[0]).text, value.text);
  }

  void print(const ir::For& loop) {
    using enum ir::For::Kind;
    ensure(loop.kind == Serial || loop.kind == Unrolled, "{} has too many thread axes",
           kernel_.name);
    Codes bounds = out_.evaluate({loop.begin, loop.end});
    if (!out_.is_stable(loop.end)) bounds[1] = out_.hold(loop.end, bounds[1]);
    const std::string counter = out_.define(loop.var);
    const std::string body = out_.block([&] {
      print(loop.body);
      if (loop.proceed.defined())
        line("if ({}) break;", prefix("!", out_.evaluate({loop.proceed})[0]).text);
    });
    if (loop.kind == Unrolled) line("#pragma unroll");
    line("for ({} {} = {}; {}; ++{}) {}", out_.type_of(loop.var), counter, bounds[0].text,
         infix({counter}, "<", bounds[1]).text, counter, body);
  }

  void print(const ir::If& branch) {
    const Code condition = out_.evaluate({branch.condition})[0];
    std::string arms = braces(branch.then);
    if (!branch.otherwise.empty()) {
      arms.back() = ' ';
      arms += "else " + braces(branch.otherwise);
    }
    line("if ({}) {}", condition.text, arms);
  }

  void print(const ir::Allocate& allocation) {
    if (allocation.memory == ir::Allocate::Memory::Shared) return;
    const Expr pointer = allocation.pointer;
    ensure(allocation.memory == ir::Allocate::Memory::Stack && allocation.count.is_literal(),
           "{} has not been given its memory", quote(pointer.name()));
    line("{}{} {}[{}];",
         out_.pointers().is_aliased(pointer) ? fmt::format("{} ", dialect_.aligned) : "",
         stored_name(pointer.dtype()), out_.define(pointer),
         std::max<int64_t>(allocation.count.bits(), 1));
  }

  void print(const ir::Atomic& atomic) {
    const Space space = out_.pointers().space_of(atomic.pointer);
    ensure(space != Space::Stack, "{} updates private memory atomically", kernel_.name);
    const Codes parts = out_.evaluate({atomic.pointer, atomic.index, atomic.value});
    const Code update =
        call(fmt::format("{}_{}_{}_{}", method_name(atomic), info(atomic.op).name,
                         name_of(atomic.pointer.dtype()), kSpaceNames[static_cast<size_t>(space)]),
             {prefix("&", element(parts[0], parts[1])), parts[2]});
    if (!atomic.previous.defined()) return line("{};", update.text);
    line("const {} {} = {};", out_.type_of(atomic.previous), out_.define(atomic.previous),
         update.text);
  }

  void print(const ir::Evaluate& evaluate) { line("{};", out_.evaluate({evaluate.call})[0].text); }
  void print(const ir::Barrier&) { line("{};", dialect_.barrier); }
  void print(const auto&) const {
    ensure(false, "{} has a statement that is not for a GPU", kernel_.name);
  }

  const ir::Function& kernel_;
  const target::Gpu& gpu_;
  const Dialect& dialect_;
  Expressions out_;
  const ir::Needs& needs_;
  KernelSource source_;
  std::vector<std::string> parameters_;
};

}  // namespace
}  // namespace c_family

Sources emit_sources(const ir::Module& module, const target::Gpu& gpu) {
  Sources sources;
  c_family::Prelude prelude(c_family::dialect_of(gpu));
  for (const ir::Function& function : module.functions) {
    if (function.kind != ir::Function::Kind::Device) continue;
    sources.kernels.push_back(c_family::KernelPrinter(function, gpu).print());
    prelude.provide_for(sources.kernels.back().text);
  }
  sources.prelude = prelude.text();
  return sources;
}

Language language_of(const target::Gpu& gpu) {
  const c_family::Dialect& dialect = c_family::dialect_of(gpu);
  return {dialect.name, dialect.extension};
}

std::vector<std::string> compiler_options(const target::Gpu& gpu) {
  const auto& options = c_family::dialect_of(gpu).options;
  return {options.begin(), options.end()};
}

}  // namespace plait::codegen

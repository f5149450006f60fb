// Links object files in memory, with LLVM's ORC.
#include <llvm-c/LLJIT.h>
#include <llvm-c/Object.h>
#include <llvm-c/Orc.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "codegen/llvm/handles.hpp"
#include "codegen/llvm/machine.hpp"
#include "runtime/abi.h"

namespace plait::codegen {
namespace {

void dispose_jit(LLVMOrcLLJITRef jit) { LLVMConsumeError(LLVMOrcDisposeLLJIT(jit)); }
void close_file(std::FILE* file) { std::fclose(file); }

/// The runtime's symbols are hidden in this library, so a search of the process would miss them.
void add_runtime(LLVMOrcLLJITRef jit) {
  const auto symbol = [&](const char* name, auto* function) {
    constexpr uint8_t kFlags =
        LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable;
    return LLVMOrcCSymbolMapPair{LLVMOrcLLJITMangleAndIntern(jit, name),
                                 {reinterpret_cast<uintptr_t>(function), {kFlags, 0}}};
  };
  LLVMOrcCSymbolMapPair symbols[] = {
      symbol("plait_rt_input_dtype", plait_rt_input_dtype),
      symbol("plait_rt_input_rank", plait_rt_input_rank),
      symbol("plait_rt_input_size", plait_rt_input_size),
      symbol("plait_rt_input", plait_rt_input),
      symbol("plait_rt_weight", plait_rt_weight),
      symbol("plait_rt_workers", plait_rt_workers),
      symbol("plait_rt_reserve", plait_rt_reserve),
      symbol("plait_rt_expect", plait_rt_expect),
      symbol("plait_rt_output", plait_rt_output),
      symbol("plait_rt_is_same", plait_rt_is_same),
      symbol("plait_rt_await_checks", plait_rt_await_checks),
      symbol("plait_rt_status", plait_rt_status),
      symbol("plait_rt_is_watched", plait_rt_is_watched),
      symbol("plait_rt_read_ahead", plait_rt_read_ahead),
      symbol("plait_rt_read", plait_rt_read),
      symbol("plait_rt_launch", plait_rt_launch),
      symbol("plait_rt_enqueue", plait_rt_enqueue),
      symbol("plait_rt_copy", plait_rt_copy),
      symbol("plait_rt_fail", plait_rt_fail),
      symbol("plait_rt_next_task", plait_rt_next_task),
      symbol("plait_rt_worker_fail", plait_rt_worker_fail),
      symbol("plait_rt_worker_tally", plait_rt_worker_tally),
  };
  ensure_success(LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit),
                                       LLVMOrcAbsoluteSymbols(symbols, std::size(symbols))),
                 "define the runtime's symbols");
}

/// ORC searches the process's global scope, which lacks libm if only a plug-in has loaded it. A
/// search of libm covers libc too.
void add_c_library(LLVMOrcLLJITRef jit) {
  LLVMOrcDefinitionGeneratorRef generator = nullptr;
  ensure_success(LLVMOrcCreateDynamicLibrarySearchGeneratorForPath(
                     &generator, "libm.so.6", LLVMOrcLLJITGetGlobalPrefix(jit), nullptr, nullptr),
                 "open the C library");
  LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(jit), generator);
}

LLVMMemoryBufferRef copy_to_buffer(const std::string& object) {
  return LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "object");
}

/// The name and the size of each function that an object defines.
std::vector<std::pair<std::string, uint64_t>> functions_of(const std::string& object) {
  const OwnedBuffer buffer(copy_to_buffer(object));
  char* message = nullptr;
  const Owned<LLVMBinaryRef, LLVMDisposeBinary> binary(
      LLVMCreateBinary(buffer.get(), nullptr, &message));
  ensure(binary != nullptr, "LLVM cannot read an object: {}", take_message(message));
  std::vector<std::pair<std::string, uint64_t>> functions;
  const Owned<LLVMSymbolIteratorRef, LLVMDisposeSymbolIterator> iterator(
      LLVMObjectFileCopySymbolIterator(binary.get()));
  for (LLVMSymbolIteratorRef symbol = iterator.get();
       LLVMObjectFileIsSymbolIteratorAtEnd(binary.get(), symbol) == 0;
       LLVMMoveToNextSymbol(symbol)) {
    const uint64_t size = LLVMGetSymbolSize(symbol);
    if (size > 0) functions.emplace_back(LLVMGetSymbolName(symbol), size);
  }
  return functions;
}

/// Tells Linux's `perf` which function lies where.
void append_to_perf_map(const LoadedCode& code, const std::vector<std::string>& objects) {
  const std::string path = fmt::format("/tmp/perf-{}.map", getpid());
  const Owned<std::FILE*, close_file> file(std::fopen(path.c_str(), "ae"));
  if (!file) fail<InputError>("PLAIT_PERF_MAP is set, but {} cannot be written", path);
  for (const std::string& object : objects) {
    for (const auto& [name, size] : functions_of(object)) {
      const auto address = reinterpret_cast<uintptr_t>(code.address_of(name));
      fmt::print(file.get(), "{:x} {:x} {}\n", address, size, name);
    }
  }
}

}  // namespace

struct LoadedCode::State {
  std::mutex linking;
  /// ORC reports why linking failed apart from the look-up that fails, by default on stderr.
  std::string link_errors;
  Owned<LLVMOrcLLJITRef, dispose_jit> jit;
};

LoadedCode::LoadedCode(const std::vector<std::string>& objects)
    : state_(std::make_unique<State>()) {
  initialize_llvm();
  LLVMOrcLLJITRef jit = nullptr;
  ensure_success(LLVMOrcCreateLLJIT(&jit, nullptr), "start its JIT");
  state_->jit.reset(jit);
  LLVMOrcExecutionSessionSetErrorReporter(
      LLVMOrcLLJITGetExecutionSession(jit),
      [](void* errors, LLVMErrorRef error) {
        *static_cast<std::string*>(errors) += take_error(error) + "; ";
      },
      &state_->link_errors);

  add_runtime(jit);
  add_c_library(jit);
  for (const std::string& object : objects) {
    ensure_success(
        LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), copy_to_buffer(object)),
        "load an object");
  }
  if (std::getenv("PLAIT_PERF_MAP") != nullptr) append_to_perf_map(*this, objects);
}

LoadedCode::~LoadedCode() = default;

void* LoadedCode::address_of(const std::string& function) const {
  const std::scoped_lock lock(state_->linking);
  LLVMOrcExecutorAddress address = 0;
  if (LLVMErrorRef error = LLVMOrcLLJITLookup(state_->jit.get(), &address, function.c_str())) {
    ensure(false, "LLVM cannot link {}: {}{}", quote(function),
           std::exchange(state_->link_errors, ""), take_error(error));
  }
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace plait::codegen

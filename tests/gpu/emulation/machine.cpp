// Threads as fibers. Within a group, one subgroup at a time runs until all its threads wait at a
// barrier or have finished; within that, one thread at a time runs until it has to wait.
//
// A fiber is started with makecontext, but switched with _longjmp, which makes no system call.
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <link.h>
#include <ucontext.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <random>
#include <stdexcept>
#include <unordered_map>

#include "gpu/emulation/emulation.hpp"
#include "gpu/emulation/instructions.hpp"

namespace plait::emulation {
namespace {

constexpr size_t kStackBytes = 512 << 10;

[[noreturn]] void fail(const std::string& message) { throw std::runtime_error(message); }

/// The text of an instruction, read once.
struct Decoded {
  std::string_view opcode;
  const Instruction* instruction = nullptr;
  struct Argument {
    bool is_immediate;
    unsigned number;
  };
  std::vector<Argument> arguments;
};

Decoded decode(std::string_view text, std::span<const Operand> operands) {
  Decoded decoded{.opcode = text.substr(0, text.find_first_of(" ;"))};
  for (size_t at = decoded.opcode.size();
       (at = text.find_first_of("0123456789", at)) < text.size();) {
    const auto number = static_cast<unsigned>(std::stoul(std::string(text.substr(at))));
    decoded.arguments.push_back({text[at - 1] != '%', number});
    if (text[at - 1] == '%' && number >= operands.size())
      fail("too few operands: " + std::string(text));
    at = text.find_first_not_of("0123456789", at);
  }
  for (const auto& [address, bytes, constraint] : operands) {
    if (constraint == nullptr) continue;
    const char kind = std::string_view(constraint).back();
    if (bytes != (kind == 'h' ? 2U : kind == 'l' ? 8U : 4U))
      fail("an operand does not fit its register: " + std::string(text));
  }
  if (decoded.opcode == "barrier" || decoded.opcode == "yield") return decoded;
  const auto found = std::ranges::find(instructions(), decoded.opcode, &Instruction::opcode);
  if (found == instructions().end() || found->operands != decoded.arguments.size())
    fail("an unknown instruction: " + std::string(text));
  decoded.instruction = &*found;
  return decoded;
}

/// The calling thread's copy of a library's thread-local memory.
std::span<std::byte> thread_local_memory(void* library) {
  std::span<std::byte> memory;
  void* start = nullptr;
  dlinfo(library, RTLD_DI_TLS_DATA, static_cast<void*>(&start));
  memory = {static_cast<std::byte*>(start), 0};
  const auto measure = [](dl_phdr_info* info, size_t, void* wanted) {
    auto& span = *static_cast<std::span<std::byte>*>(wanted);
    for (const ElfW(Phdr) & header : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      if (header.p_type == PT_TLS && info->dlpi_tls_data == span.data())
        span = {span.data(), header.p_memsz};
    }
    return 0;
  };
  dl_iterate_phdr(measure, &memory);
  return memory;
}

struct Fiber {
  enum class State : uint8_t { Ready, InSubgroup, AtBarrier, Finished };
  State state = State::Ready;
  /// What it waits for: an instruction, or the barrier on a line.
  const Instruction* instruction = nullptr;
  int barrier = 0;
  bool is_started = false;
  std::jmp_buf context;
  std::unique_ptr<std::byte[]> stack = std::make_unique_for_overwrite<std::byte[]>(kStackBytes);
};

/// Kept from one launch to the next, since starting them is what takes time.
std::deque<Fiber> fibers;
std::atomic<int64_t> barriers = 0;

class Launch {
 public:
  Launch(const Kernel& kernel, unsigned threads, void** parameters)
      : kernel_(kernel), parameters_(parameters), lanes_(threads) {
    current = this;
    *kernel.module->machine = &machine_;
    if (fibers.size() < threads) fibers.resize(threads);
    const char* seed = std::getenv("PLAIT_EMULATION_SEED");
    random_.seed(seed != nullptr ? std::strtoul(seed, nullptr, 10) : 1);
  }
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;
  ~Launch() { current = nullptr; }

  void run(unsigned groups, unsigned dynamic_bytes) {
    auto* dynamic = reinterpret_cast<std::byte*>(kernel_.module->dynamic_shared());
    const std::span<std::byte> shared = thread_local_memory(kernel_.library);
    for (Lane& lane : lanes_) lane.shared_memory = shared;
    for (const unsigned group : shuffled(0, groups)) {
      if (kernel_.entry->has_shared_memory) std::memset(shared.data(), kPoison, shared.size());
      machine_.group = group;
      run_group();
    }
    const unsigned capacity = kernel_.module->dynamic_capacity;
    if (!kernel_.entry->has_shared_memory || groups == 0 || dynamic_bytes >= capacity) return;
    if (std::count(dynamic + dynamic_bytes, dynamic + capacity, std::byte{kPoison}) !=
        capacity - dynamic_bytes)
      fail("it wrote more shared memory than the launch asked for");
  }

  std::string place() const {
    return "group " + std::to_string(machine_.group) + ", thread " +
           std::to_string(machine_.thread);
  }

 private:
  using State = Fiber::State;
  static inline Launch* current = nullptr;

  std::vector<unsigned> shuffled(unsigned first, unsigned count) {
    std::vector<unsigned> order(count);
    std::iota(order.begin(), order.end(), first);
    std::ranges::shuffle(order, random_);
    return order;
  }

  void run_group() {
    const auto threads = static_cast<unsigned>(lanes_.size());
    const unsigned width = kernel_.module->subgroup;
    for (unsigned thread = 0; thread < threads; ++thread)
      lanes_[thread] = {.shared_memory = lanes_[thread].shared_memory, .thread = thread};
    do {
      for (unsigned thread = 0; thread < threads; ++thread) fibers[thread].state = State::Ready;
      for (const unsigned subgroup : shuffled(0, (threads + width - 1) / width))
        run_subgroup(subgroup * width, std::min(width, threads - subgroup * width));
      for (unsigned thread = 1; thread < threads; ++thread) {
        if (fibers[thread].barrier == fibers[0].barrier) continue;
        machine_.thread = thread;
        fail("threads diverge at the barrier on line " +
             std::to_string(std::max(fibers[thread].barrier, fibers[0].barrier)));
      }
      if (fibers[0].state == State::AtBarrier) ++barriers;
    } while (fibers[0].state != State::Finished);
  }

  void run_subgroup(unsigned first, unsigned count) {
    const auto begin = fibers.begin() + first;
    const auto end = begin + count;
    const auto any = [&](State state) {
      return std::ranges::find(begin, end, state, &Fiber::state);
    };
    while (true) {
      for (const unsigned thread : shuffled(first, count)) {
        if (fibers[thread].state == State::Ready) resume(thread);
      }
      if (any(State::Ready) != end) continue;
      const auto waiting = any(State::InSubgroup);
      if (waiting == end) return;
      const Instruction& instruction = *waiting->instruction;
      const auto takes_part = [&](const Fiber& fiber) {
        return fiber.state == State::InSubgroup && fiber.instruction == &instruction;
      };
      if (count < kernel_.module->subgroup || !std::all_of(begin, end, takes_part))
        fail("only part of a subgroup reaches " + std::string(instruction.opcode));
      instruction.together(std::span(lanes_).subspan(first, count));
      std::for_each(begin, end, [](Fiber& fiber) { fiber.state = State::Ready; });
    }
  }

  void resume(unsigned thread) {
    machine_.thread = thread;
    switch_to(fibers[thread]);
    if (!fault_.empty()) fail(fault_);
  }

  [[gnu::noinline]] void switch_to(Fiber& fiber) {
    if (_setjmp(scheduler_) != 0) return;
    if (fiber.is_started) _longjmp(fiber.context, 1);
    fiber.is_started = true;
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {.ss_sp = fiber.stack.get(), .ss_size = kStackBytes};
    makecontext(&start, serve, 0);
    setcontext(&start);
  }

  // These run on a fiber.

  static void serve() {
    while (true) {
      current->kernel_.entry->run(current->parameters_);
      wait(State::Finished);
    }
  }

  [[gnu::noinline]] static void wait(State state, int barrier = 0) {
    Fiber& fiber = fibers[current->machine_.thread];
    fiber.state = state;
    fiber.barrier = barrier;
    if (_setjmp(fiber.context) == 0) _longjmp(current->scheduler_, 1);
  }

  static void fault(const char* what, unsigned line) {
    current->fault_ = std::string(what) + ", on line " + std::to_string(line);
    wait(State::Finished);
  }

  static void execute(const char* text, const Operand* operands, unsigned count) {
    const unsigned thread = current->machine_.thread;
    Lane& lane = current->lanes_[thread];
    const Decoded* decoded = current->begin(text, {operands, count}, lane);
    if (decoded == nullptr) return wait(State::Finished);
    if (decoded->instruction == nullptr) {
      return decoded->opcode == "barrier" ? wait(State::AtBarrier, lane.get<int>(0))
                                          : wait(State::Ready);
    }
    fibers[thread].instruction = decoded->instruction;
    if (decoded->instruction->together != nullptr) wait(State::InSubgroup);
  }

  /// Carries out an instruction that is for one thread alone. Null if there was a fault.
  const Decoded* begin(const char* text, std::span<const Operand> operands, Lane& lane) try {
    auto found = decoded_.find(text);
    if (found == decoded_.end()) found = decoded_.emplace(text, decode(text, operands)).first;
    Decoded& decoded = found->second;
    lane.operands.clear();
    for (auto& [is_immediate, number] : decoded.arguments)
      lane.operands.push_back(is_immediate ? &number : operands[number].address);
    if (decoded.instruction != nullptr && decoded.instruction->alone != nullptr)
      decoded.instruction->alone(lane);
    return &decoded;
  } catch (const std::exception& error) {
    fault_ = error.what();
    return nullptr;
  }

  const Kernel& kernel_;
  void** parameters_;
  std::vector<Lane> lanes_;
  Machine machine_{0, 0, execute, fault};
  std::minstd_rand random_;
  std::unordered_map<const char*, Decoded> decoded_;
  std::jmp_buf scheduler_;
  std::string fault_;
};

}  // namespace

int64_t barriers_passed() { return barriers; }

std::string launch(const Kernel& kernel, unsigned groups, unsigned threads,
                   unsigned dynamic_shared_bytes, void** parameters) {
  const std::string name = kernel.entry->name;
  if (threads == 0 || threads > kernel.entry->most_threads)
    return name + " cannot have " + std::to_string(threads) + " threads in a group";
  if (dynamic_shared_bytes > kMostSharedBytes) return name + " asks for too much shared memory";

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  Launch launch(kernel, threads, parameters);
  try {
    launch.run(groups, dynamic_shared_bytes);
    return "";
  } catch (const std::runtime_error& error) {
    fibers.clear();  // They are part way through the kernel.
    return name + ", " + launch.place() + ": " + error.what();
  }
}

}  // namespace plait::emulation

// Each limit is the best rate of one loop, compiled for this machine and run on all the threads.
#include "plait/limits.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <future>
#include <thread>

#include "base/support.hpp"
#include "codegen/llvm/codegen.hpp"
#include "driver/compile/pipeline.hpp"
#include "driver/program/buffers.hpp"
#include "ir/algebra.hpp"
#include "schedule/writer.hpp"

namespace plait {
namespace {

using namespace ir;

/// More than any core needs to hide the latency of a multiply-add, and fewer than its registers.
constexpr int kSums = 12;
constexpr int kTrials = 16;
constexpr int64_t kMultiplyAddSteps = 1 << 21;
/// Far more than the caches hold.
constexpr int64_t kStreamedBytes = int64_t{256} << 20;

using Probe = void (*)(float* memory, int64_t steps);

/// A Probe that updates some vectors at each step, starting from and ending in its memory.
Function loop_function(Context& context, const char* name, int lanes,
                       const std::function<Expr(Expr sum, Expr next)>& update) {
  const Expr memory = context.local("memory", pointer_to(DType::F32));
  const Expr steps = context.local("steps", kIndex);
  const auto at = [&](Expr vector) { return vector * lanes + context.lane(lanes); };
  schedule::BlockWriter writer(context);
  Exprs sums;
  for (int i = 0; i < kSums; ++i)
    sums.push_back(writer.variable("sum", load(memory, at(i)), lanes));
  writer.loop(0, steps, [&](Expr step) {
    Assign all{.vars = sums};
    for (int i = 0; i < kSums; ++i)
      all.values.push_back(update(sums[i], load(memory, at(step * kSums + i))));
    writer.add(std::move(all));
  });
  for (int i = 0; i < kSums; ++i) writer.add(Store{memory, at(i), sums[i]});
  return {.name = name,
          .kind = Function::Kind::Shared,
          .params = {memory, steps},
          .body = writer.finish()};
}

/// The threads last through all the trials and never sleep: one that is new or newly woken may
/// share a core with another for a while.
double best_seconds(int threads, const std::function<void(int thread)>& work) {
  using Clock = std::chrono::steady_clock;
  std::atomic<int> finished = 0;
  const auto best_of_trials = [&](int thread) {
    Clock::duration best = Clock::duration::max();
    for (int trial = 1; trial <= kTrials; ++trial) {
      const Clock::time_point start = Clock::now();
      work(thread);
      for (++finished; finished < trial * threads;) std::this_thread::yield();
      best = std::min(best, Clock::now() - start);
    }
    return best;
  };
  std::vector<std::future<Clock::duration>> others;
  try {
    for (int thread = 1; thread < threads; ++thread)
      others.push_back(std::async(std::launch::async, best_of_trials, thread));
  } catch (...) {
    finished += kTrials * threads;  // Those that did start must not wait for the rest.
    throw;
  }
  Clock::duration best = best_of_trials(0);
  for (auto& other : others) best = std::max(best, other.get());
  return std::chrono::duration<double>(best).count();
}

}  // namespace

Limits raised_by(Limits limits, const std::vector<KernelWork>& work,
                 const std::vector<KernelProfile>& profile) {
  for (size_t n = 0; n < work.size(); ++n) {
    if (work[n].is_estimate || profile[n].seconds <= 0) continue;
    const double rate = work[n].operations * double(profile[n].launches) / profile[n].seconds;
    limits.operations_per_second = std::max(limits.operations_per_second, rate);
  }
  return limits;
}

Limits measure_limits(int threads) {
  const int cores = driver::cpu_for({}).threads;
  const target::Cpu cpu = driver::cpu_for({.threads = std::min(threads, cores)});
  const int lanes = cpu.lanes(DType::F32);
  Module module{std::make_shared<Context>()};
  module.functions = {loop_function(*module.context, "multiply", lanes,
                                    [](Expr sum, Expr) { return fma(sum, 0.5, 1.0); }),
                      loop_function(*module.context, "stream", lanes, std::plus<>())};
  const codegen::LoadedCode code(codegen::emit_objects(module, cpu, 1));

  const int64_t step_bytes = int64_t{kSums} * cpu.vector_bytes;
  const int64_t streamed_steps = kStreamedBytes / cpu.threads / step_bytes;
  const Array memory = driver::fresh_pages(kStreamedBytes);
  std::memset(memory.data(), 0, memory.bytes());  // Untouched pages would all be one page.
  const auto steps_per_second = [&](const char* name, int64_t steps) {
    const auto loop = reinterpret_cast<Probe>(code.address_of(name));
    return double(steps * std::max(threads, cpu.threads)) /
           best_seconds(cpu.threads, [&](int thread) {
             loop(reinterpret_cast<float*>(memory.data() + thread * streamed_steps * step_bytes),
                  steps);
           });
  };
  return {steps_per_second("multiply", kMultiplyAddSteps) * 2 * kSums * lanes,
          steps_per_second("stream", streamed_steps) * double(step_bytes), threads > cores};
}

}  // namespace plait

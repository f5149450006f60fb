#include "cli/benchmark.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cli/progress.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

/// Work is repeated until it has reached both.
struct Effort {
  int runs;
  double seconds;
};

constexpr Effort kWarmUp{.runs = 2, .seconds = 0.1};
constexpr Effort kMeasure{.runs = 10, .seconds = 1};
constexpr size_t kOriginsShown = 3;

Effort effort_for(int runs) { return runs > 0 ? Effort{.runs = runs, .seconds = 0} : kMeasure; }

void repeat(Effort effort, const std::function<void()>& work) {
  Stopwatch stopwatch;
  for (int done = 0; done < effort.runs || stopwatch.seconds() < effort.seconds; ++done) work();
}

std::string origins_text(const std::vector<std::string>& origins) {
  std::vector<std::string> names;
  for (const std::string& origin : origins) {
    if (names.size() == kOriginsShown) {
      return fmt::format("{} and {} more", join(names), origins.size() - names.size());
    }
    names.push_back(name_text(origin));
  }
  return join(names);
}

std::vector<KernelProfile> time_kernels(const Program& program, const NamedValues& inputs,
                                        int runs) {
  std::vector<std::vector<double>> samples(program.kernels().size());
  std::vector<KernelProfile> kernels;
  repeat(effort_for(runs), [&] {
    kernels = profile_kernels(program, inputs);
    for (size_t i = 0; i < samples.size(); ++i) samples[i].push_back(kernels[i].seconds);
  });
  for (size_t i = 0; i < samples.size(); ++i) {
    std::ranges::sort(samples[i]);
    kernels[i].seconds = quantile(samples[i], 0.5);
  }
  return kernels;
}

KernelProfile total_of(const std::vector<KernelProfile>& kernels) {
  KernelProfile total;
  for (const KernelProfile& kernel : kernels) {
    total.seconds += kernel.seconds;
    total.guarded_terms += kernel.guarded_terms;
    total.plain_terms += kernel.plain_terms;
  }
  return total;
}

void print_profile(const Benchmark& benchmark) {
  const std::vector<KernelInfo> kernels = benchmark.program.kernels();
  const bool has_limits = !benchmark.work.empty();
  const KernelProfile total = total_of(benchmark.profile);
  const bool has_loops = std::ranges::any_of(
      benchmark.profile, [](const KernelProfile& kernel) { return kernel.launches > 1; });
  Table rows = {{"kernel", "time", "share"}};
  if (has_loops) rows.back().emplace_back("launches");
  if (has_limits) rows.back().emplace_back("of its limit");
  rows.back().emplace_back("computes");
  std::vector<size_t> order(kernels.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return benchmark.profile[i].seconds; });
  for (const size_t i : order) {
    const double seconds = benchmark.profile[i].seconds;
    rows.push_back(
        {name_text(kernels[i].name), seconds_text(seconds),
         fmt::format("{:4.1f}%", total.seconds > 0 ? 100 * seconds / total.seconds : 0)});
    if (has_loops) rows.back().push_back(std::to_string(benchmark.profile[i].launches));
    if (has_limits) {
      const std::optional<Bound> bound = bound_of(benchmark, i);
      rows.back().push_back(bound ? fmt::format("{:3.0f}% {}", 100 * bound->share, bound->limit)
                                  : "");
    }
    rows.back().push_back(origins_text(kernels[i].origins));
  }
  print_table(rows);
  fmt::print("\n");
  if (total.guarded_terms > 0) {
    fmt::print("guarded shortcuts: {:.2f}% of their terms took the plain form\n",
               100 * double(total.plain_terms) / double(total.guarded_terms));
  }
  if (!has_limits) return;
  if (benchmark.limits.is_predicted)
    fmt::print("there are more threads than cores, so these are predicted from each task's time\n");
  fmt::print("measured limits: {:.0f} GFLOP/s of compute, {:.1f} GB/s from memory\n",
             benchmark.limits.operations_per_second / 1e9, benchmark.limits.bytes_per_second / 1e9);
}

}  // namespace

double quantile(const std::vector<double>& values, double fraction) {
  return values[std::lround(fraction * static_cast<double>(values.size() - 1))];
}

std::vector<double> time_runs(const Program& program, const NamedValues& inputs, int runs) {
  repeat(kWarmUp, [&] { program.run(inputs); });
  std::vector<double> times;
  repeat(effort_for(runs), [&] {
    Stopwatch stopwatch;
    program.run(inputs);
    times.push_back(stopwatch.seconds());
  });
  std::ranges::sort(times);
  return times;
}

void add_profile(Benchmark& benchmark, const Request& request) {
  benchmark.profile = time_kernels(benchmark.program, benchmark.inputs, request.runs);
  if (!request.options.target.starts_with("cpu") || request.names_library()) return;
  benchmark.work = work_of_kernels(request.read_model(), benchmark.inputs, request.options);
  // A program that serves every call may have other kernels than one made for this call.
  if (benchmark.work.size() != benchmark.profile.size()) benchmark.work.clear();
  if (benchmark.work.empty()) return;
  benchmark.limits =
      raised_by(measure_limits(benchmark.program.threads()), benchmark.work, benchmark.profile);
}

std::optional<Bound> bound_of(const Benchmark& benchmark, size_t kernel) {
  const KernelWork& work = benchmark.work[kernel];
  const KernelProfile& profile = benchmark.profile[kernel];
  if (work.is_estimate || profile.launches == 0) return std::nullopt;
  const double computing = work.operations / benchmark.limits.operations_per_second;
  const double moving = work.bytes / benchmark.limits.bytes_per_second;
  const double seconds = profile.seconds / double(profile.launches);
  return Bound{computing > moving ? "compute" : "memory",
               seconds > 0 ? std::max(computing, moving) / seconds : 0};
}

std::string_view how_made(const Program& program) {
  if (program.compilations() == 0) return "loaded";
  return program.cache_hits() == program.compilations() ? "taken from the cache" : "compiled";
}

void print_benchmark(const Benchmark& benchmark) {
  const Program& program = benchmark.program;
  const std::string& target = program.target();
  const std::vector<double>& times = benchmark.run_times;
  if (!benchmark.profile.empty()) print_profile(benchmark);
  fmt::print("{}, {} in {}\n", count_text(program.kernels().size(), "kernel"), how_made(program),
             seconds_text(benchmark.compile_time));
  fmt::print("median {}, fastest {}, 90th percentile {} ({} on {})\n",
             seconds_text(quantile(times, 0.5)), seconds_text(times.front()),
             seconds_text(quantile(times, 0.9)), count_text(times.size(), "run"),
             target.starts_with("cpu") ? count_text(program.threads(), "thread") : target);
}

}  // namespace plait::cli

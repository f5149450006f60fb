// Timing a program, and reporting the times.
#pragma once

#include "cli/request.hpp"
#include "plait/limits.hpp"

namespace plait::cli {

/// Times are in seconds.
struct Benchmark {
  Program program;
  NamedValues inputs;
  double compile_time = 0;
  std::vector<double> run_times;       ///< Ascending.
  std::vector<KernelProfile> profile;  ///< With the median time of each launch, if asked for.
  std::vector<KernelWork> work;        ///< For each of those, on a CPU.
  Limits limits;
};

/// The value that `fraction` of the ascending `values` do not exceed.
double quantile(const std::vector<double>& values, double fraction);

/// `runs` of 0 chooses their number.
std::vector<double> time_runs(const Program& program, const NamedValues& inputs, int runs);
/// Fills in all that follows the run times.
void add_profile(Benchmark& benchmark, const Request& request);

/// The limit that a kernel is nearest to, and the share of it that the kernel reaches.
struct Bound {
  const char* limit;
  double share;
};
/// Nothing if it did not run, or if its sizes are not known.
std::optional<Bound> bound_of(const Benchmark& benchmark, size_t kernel);

/// "compiled", or what stood in for that.
std::string_view how_made(const Program& program);

void print_benchmark(const Benchmark& benchmark);
void print_benchmark_json(const Benchmark& benchmark, const Request& request);

}  // namespace plait::cli

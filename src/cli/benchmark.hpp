// Timing a program, and reporting the times.
#pragma once

#include "cli/request.hpp"

namespace plait::cli {

/// Times are in seconds.
struct Benchmark {
  Program program;
  NamedValues inputs;
  double compile_time = 0;
  std::vector<double> run_times;     ///< Ascending.
  std::vector<double> kernel_times;  ///< The median for each launch, if they were profiled.
};

/// The value that `fraction` of the ascending `values` do not exceed.
double quantile(const std::vector<double>& values, double fraction);

/// `runs` of 0 chooses their number.
std::vector<double> time_runs(const Program& program, const NamedValues& inputs, int runs);
std::vector<double> time_kernels(const Program& program, const NamedValues& inputs, int runs);

void print_benchmark(const Benchmark& benchmark);
void print_benchmark_json(const Benchmark& benchmark, const Request& request);

}  // namespace plait::cli

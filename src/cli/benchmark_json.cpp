// A benchmark as JSON. It has a file to itself because the library is slow to compile.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "cli/benchmark.hpp"
#include "cli/values.hpp"

namespace plait::cli {

void print_benchmark_json(const Benchmark& benchmark, const Request& request) {
  using Json = nlohmann::ordered_json;
  const std::vector<KernelInfo> kernels = benchmark.program.kernels();
  Json shapes = Json::object();
  for (const auto& [name, array] : flattened(benchmark.inputs)) shapes[name] = array.shape();
  Json report = {
      {"model", request.model},
      {"target", request.names_library() ? benchmark.program.target() : request.options.target},
      {"threads", benchmark.program.threads()},
      {"inputs", shapes},
      {"kernels", kernels.size()},
      {"compile_ms", 1e3 * benchmark.compile_time},
      {"runs", benchmark.run_times.size()},
      {"min_ms", 1e3 * benchmark.run_times.front()},
      {"median_ms", 1e3 * quantile(benchmark.run_times, 0.5)},
      {"p90_ms", 1e3 * quantile(benchmark.run_times, 0.9)},
  };
  if (request.profile) report["profile"] = Json::array();
  for (size_t i = 0; i < benchmark.profile.size(); ++i) {
    report["profile"].push_back({{"name", kernels[i].name},
                                 {"median_ms", 1e3 * benchmark.profile[i].seconds},
                                 {"launches", benchmark.profile[i].launches},
                                 {"guarded_terms", benchmark.profile[i].guarded_terms},
                                 {"plain_terms", benchmark.profile[i].plain_terms},
                                 {"origins", kernels[i].origins}});
    if (benchmark.work.empty()) continue;
    const std::optional<Bound> bound = bound_of(benchmark, i);
    report["profile"].back().update({{"operations", benchmark.work[i].operations},
                                     {"bytes", benchmark.work[i].bytes},
                                     {"limit", bound ? Json(bound->limit) : Json()},
                                     {"share_of_limit", bound ? Json(bound->share) : Json()}});
  }
  if (!benchmark.work.empty()) {
    report["limits"] = {{"operations_per_second", benchmark.limits.operations_per_second},
                        {"bytes_per_second", benchmark.limits.bytes_per_second}};
  }
  fmt::print("{}\n", report.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace));
}

}  // namespace plait::cli

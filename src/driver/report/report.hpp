// The report on one compilation.
#pragma once

#include "driver/compile/pipeline.hpp"
#include "plait/report.hpp"

namespace plait::driver {

struct ReportRequest {
  std::string model;  ///< Its path, if it has one.
  /// For each of the graph's inputs. Without them, sizes have their hints.
  const NamedArrays* inputs = nullptr;
  bool profile = false;  ///< Needs `inputs`.
};

Report report_on(const ir::Graph& graph, const target::Target& target, const ReportRequest& request,
                 const Reporter& progress = {});

}  // namespace plait::driver

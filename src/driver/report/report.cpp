// The report is JSON, and the page is a viewer with that JSON inside it.
#include "driver/report/report.hpp"

#include <chrono>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/support.hpp"
#include "driver/compile/machines.hpp"
#include "driver/compile/weights.hpp"
#include "driver/program/executable.hpp"
#include "driver/report/buffers.hpp"
#include "driver/report/flow.hpp"
#include "fuse/cpu/tilings.hpp"
#include "fuse/work.hpp"
#include "ir/algebra.hpp"
#include "ir/print.hpp"
#include "ir/traverse.hpp"
#include "plait/limits.hpp"

namespace plait::driver {

/// Made from the files in page/ by cmake/embed_page.cmake.
extern const char* const kPage;

namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr size_t kFewestRuns = 10;
constexpr std::chrono::seconds kLeastTime{1};

struct Profile {
  size_t runs = 0;
  /// With each one's fastest time, which other work disturbs least.
  std::vector<KernelProfile> kernels;
  std::optional<Limits> limits;
};

Profile measure(const Executable& program, const std::vector<Array>& inputs) {
  using Clock = std::chrono::steady_clock;
  Profile profile{.runs = 1};
  program.run(inputs, {.profile = &profile.kernels});
  const auto end = Clock::now() + kLeastTime;
  for (; profile.runs < kFewestRuns || Clock::now() < end; ++profile.runs) {
    std::vector<KernelProfile> again;
    program.run(inputs, {.profile = &again});
    for (size_t n = 0; n < again.size(); ++n)
      profile.kernels[n].seconds = std::min(profile.kernels[n].seconds, again[n].seconds);
  }
  return profile;
}

std::string type_text(DType dtype, const ir::Shape& shape) {
  return fmt::format("{}{}", name_of(dtype), ir::to_string(shape));
}

std::string type_text(ir::Tensor tensor) { return type_text(tensor.dtype(), tensor.shape()); }

/// The model's name for it; or else that in the formulas, with the node that it is a part of.
std::string tensor_name(ir::Tensor tensor) {
  const ir::Label& label = tensor.label();
  if (!label.name.empty()) return label.name;
  if (label.origins.empty()) return ir::name_of(tensor);
  return ir::name_of(tensor) + " in " + tensor.context().origins()[label.origins.back()].name;
}

const char* kind_of(const fuse::Kernel& kernel) {
  if (const ir::Operation* operation = kernel.operation()) {
    return operation->as<ir::Scatter>() != nullptr ? "scatter"
           : operation->as<ir::Scan>() != nullptr  ? "scan"
                                                   : "sort";
  }
  if (std::ranges::any_of(kernel.stages, fuse::is_contraction, &fuse::Stage::tensor))
    return "contraction";
  return std::ranges::any_of(kernel.stages, ir::is_reduction, &fuse::Stage::tensor) ? "reduction"
                                                                                    : "map";
}

Json tilings_of(const fuse::Kernel& kernel) {
  Json tilings = Json::array();
  const auto* solution = kernel.solved_as<fuse::Tilings>();
  if (solution == nullptr) return tilings;
  for (const auto& [condition, tiling, ones] : solution->cases) {
    if (tiling.order.empty()) continue;
    Json tiles = Json::array();
    for (int axis : tiling.order) {
      const int64_t size = tiling.sizes[axis];
      tiles.push_back({{"axis", axis},
                       {"extent", ir::to_string(kernel.root().dim(axis))},
                       {"size", size == target::Tiling::kWhole ? Json() : Json(size)}});
    }
    tilings.push_back({{"condition", condition.is_true() ? Json() : Json(ir::to_string(condition))},
                       {"tiles", tiles}});
  }
  return tilings;
}

Json stages_of(const fuse::Kernel& kernel, bool is_tiled) {
  return mapped(kernel.stages, [&](const fuse::Stage& stage) {
    const auto text = [](const fuse::Span& span) { return fuse::to_string(span); };
    const std::string why_untiled = fuse::why_untiled(kernel, stage.tensor);
    return Json{{"name", tensor_name(stage.tensor)},
                {"type", type_text(stage.tensor)},
                {"formula", ir::to_string(stage.tensor)},
                {"region", is_tiled ? Json("[" + join(stage.spans, ", ", text) + "]") : Json()},
                {"is_result", stage.is_result},
                {"why_untiled", why_untiled.empty() ? Json() : Json(why_untiled)}};
  });
}

Json functions_of(const std::vector<Listing>& listings) {
  Json functions = Json::object();
  for (const auto& [name, language, text, calls] : listings)
    functions[name] = {{"language", language}, {"text", text}, {"calls", calls}};
  return functions;
}

class Describer {
 public:
  Describer(const Forms& forms, const target::Target& target, const std::vector<Array>& inputs)
      : forms_(forms),
        target_(target),
        machine_(machine_of(target)),
        graph_(forms.plan.graph),
        manifest_(describe(forms, target)),
        launches_(launches_of(forms.lowered.module)),
        flow_(flow_of(forms.plan)),
        given_(sizes_in(graph_, inputs)) {
    ir::walk(forms.lowered.module.functions.front().body, [&](const ir::Stmt& stmt) {
      const auto* let = std::get_if<ir::Let>(&stmt);
      if (let != nullptr && !let->is_mutable && is_var(let->var, ir::VarKind::Local))
        host_values_[let->var] = substitute(let->value, host_values_);
    });
  }

  Json report(const std::string& model, const std::optional<Profile>& profile) {
    Json report = {{"format", "plait-report"},
                   {"version", kVersion},
                   {"compiler", version()},
                   {"model", std::filesystem::path(model).filename().string()},
                   {"target", target_.name()},
                   {"threads", machine_.uses_host_threads ? Json(target_.cpu.threads) : Json()},
                   {"sizes", Json::object()},
                   {"inputs", inputs()},
                   {"outputs", outputs()},
                   {"nodes", nodes()},
                   {"kernels", kernels(profile)},
                   {"edges", edges()},
                   {"memory", memory()},
                   {"profile", profile ? summary_of(*profile) : Json()},
                   {"functions", functions_of(machine_.printer.listings(forms_, target_))}};
    report["sizes"] = sizes_;
    return report;
  }

 private:
  int64_t value(ir::Expr size) {
    return ir::value_of(size, [&](ir::Expr symbol) {
      const auto given = given_.find(symbol);
      return sizes_[symbol.name()] =
                 given != given_.end() ? given->second : graph_.context->hint(symbol);
    });
  }

  int64_t bytes(ir::Expr count, DType dtype) { return value(count) * size_of(dtype); }

  /// Null if it takes more than the sizes to tell.
  Json extent(ir::Expr e) {
    e = substitute(e, host_values_);
    const bool is_size = std::ranges::all_of(ir::subexpressions({e}), [](ir::Expr part) {
      return part.op() == ir::Op::Var ? is_var(part, ir::VarKind::Symbol)
                                      : part.op() != ir::Op::Call && part.op() != ir::Op::Load;
    });
    return is_size ? Json(value(e)) : Json();
  }

  Json inputs() const {
    return mapped(graph_.inputs, [](ir::Tensor input) {
      return Json{{"name", tensor_name(input)}, {"type", type_text(input)}};
    });
  }

  Json outputs() const {
    Json all = Json::array();
    for (const ir::Output& output : graph_.outputs) {
      const ir::Shape shape = mapped(output.shape, ir::simplify);
      all.push_back({{"name", output.name},
                     {"type", type_text(output.tensor.dtype(), shape)},
                     {"kernels", flow_.writers[all.size()]}});
    }
    return all;
  }

  Json nodes() const {
    return mapped(graph_.context->origins(), [](const ir::Origin& origin) {
      return Json{{"name", origin.name}, {"op", origin.op}};
    });
  }

  /// The most that any of a kernel's launches allocates in that memory.
  int64_t allocated(const ir::Step& step, ir::Allocate::Memory memory) {
    int64_t most = 0;
    ir::walk(step.body, [&](const ir::Stmt& stmt) {
      const auto* region = std::get_if<ir::Device>(&stmt);
      if (region == nullptr) return;
      int64_t total = 0;
      ir::walk(region->body, [&](const ir::Stmt& inner) {
        const auto* request = std::get_if<ir::Allocate>(&inner);
        if (request == nullptr || request->memory != memory) return;
        const Json count = extent(request->count);
        if (!count.is_null()) total += count.get<int64_t>() * size_of(request->pointer.dtype());
      });
      most = std::max(most, total);
    });
    return most;
  }

  Json kernels(const std::optional<Profile>& profile) {
    std::vector<const fuse::Kernel*> kernels;
    std::vector<const ir::Step*> steps;
    collect_kernels(forms_.plan, kernels);
    collect_kernels(forms_.schedule.main, steps);
    Json all = Json::array();
    for (size_t n = 0; n < kernels.size(); ++n) {
      const fuse::Kernel& kernel = *kernels[n];
      const fuse::Work work = fuse::work_of(kernel);
      const Json tilings = tilings_of(kernel);
      all.push_back({{"name", manifest_.kernels[n].name},
                     {"kind", kind_of(kernel)},
                     {"within", flow_.kernels[n].within},
                     {"nodes", origins_of(kernel)},
                     {"inputs", flow_.kernels[n].inputs},
                     {"stages", stages_of(kernel, !tilings.empty())},
                     {"tilings", tilings},
                     {"launches", Json::array()},
                     {"operations", value(work.operations)},
                     {"bytes", value(work.bytes)},
                     {"scratch_bytes", allocated(*steps[n], ir::Allocate::Memory::Worker)},
                     {"shared_bytes", allocated(*steps[n], ir::Allocate::Memory::Shared)},
                     {"seconds", profile ? Json(profile->kernels[n].seconds) : Json()},
                     {"guarded_terms", profile ? Json(profile->kernels[n].guarded_terms) : Json()},
                     {"plain_terms", profile ? Json(profile->kernels[n].plain_terms) : Json()}});
    }
    for (const ir::Launch& launch : std::span(launches_).first(manifest_.kernel_of_launch.size())) {
      all[manifest_.kernel_of_launch[launch.kernel]]["launches"].push_back(
          {{"function", launch.function},
           {"extents", mapped(launch.extents, [&](ir::Expr e) { return extent(e); })}});
    }
    return all;
  }

  Json edges() {
    return mapped(flow_.edges, [&](const Flow::Edge& edge) {
      return Json{{"from", edge.from},
                  {"to", edge.to},
                  {"tensor", tensor_name(edge.tensor)},
                  {"type", type_text(edge.tensor)},
                  {"bytes", bytes(product(edge.tensor.shape()), edge.tensor.dtype())},
                  {"reason", edge.reason}};
    });
  }

  Json memory() {
    std::vector<int64_t> slots;
    Json buffers = Json::array();
    const auto planned = machine_.plan_memory == nullptr
                             ? std::vector<PlannedBuffer>()
                             : planned_buffers(forms_, manifest_.kernel_of_launch);
    for (const PlannedBuffer& buffer : planned) {
      const Json count = extent(buffer.count);
      const int64_t size = count.is_null() ? 0 : count.get<int64_t>() * size_of(buffer.dtype);
      slots.resize(std::max<size_t>(slots.size(), buffer.slot + 1));
      slots[buffer.slot] = std::max(slots[buffer.slot], size);
      const bool is_tensor = buffer.tensor.defined();
      buffers.push_back(
          {{"name", is_tensor ? tensor_name(buffer.tensor) : "partial results"},
           {"type", is_tensor ? type_text(buffer.tensor) : type_text(buffer.dtype, {buffer.count})},
           {"bytes", size},
           {"slot", buffer.slot},
           {"first", buffer.first},
           {"last", buffer.last}});
    }
    int64_t weight_bytes = 0;
    for (const ir::Tensor weight : forms_.plan.graph.weights) weight_bytes += bytes_in(weight);
    return {{"weights_bytes", weight_bytes}, {"slots", slots}, {"buffers", buffers}};
  }

  static Json summary_of(const Profile& profile) {
    Json limits;
    if (profile.limits) {
      limits = {{"operations_per_second", profile.limits->operations_per_second},
                {"bytes_per_second", profile.limits->bytes_per_second}};
    }
    return {{"runs", profile.runs}, {"limits", limits}};
  }

  const Forms& forms_;
  const target::Target& target_;
  const Machine& machine_;
  const ir::Graph& graph_;
  Manifest manifest_;
  std::vector<ir::Launch> launches_;
  Flow flow_;
  GivenSizes given_;
  ir::Substitution host_values_;
  std::map<std::string, int64_t> sizes_;  ///< The value that each symbol has been taken to have.
};

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

/// Without a "<", nothing in the data can end the element that holds it.
std::string page_with(const Json& json) {
  constexpr std::string_view kPlace = "{{report}}";
  std::string data;
  for (const char c : text_of(json, -1)) data += c == '<' ? "\\u003c" : std::string_view(&c, 1);
  std::string page = kPage;
  return page.replace(page.find(kPlace), kPlace.size(), data);
}

}  // namespace

Report report_on(const ir::Graph& graph, const target::Target& target, const ReportRequest& request,
                 const Reporter& progress) {
  const auto announce = [&](std::string_view stage) {
    if (progress) progress({stage});
  };
  std::vector<Array> inputs;
  if (request.inputs != nullptr) inputs = inputs_for(graph, *request.inputs);

  Forms forms;
  std::optional<Profile> profile;
  if (request.profile) {
    Compilation compilation = compile_graph(graph, target, progress);
    forms = std::move(compilation.forms);
    const Executable program(std::move(compilation.artifact), target.cpu.threads, progress);
    announce("timing");
    profile = measure(program, inputs);
    if (machine_of(target).uses_host_threads) profile->limits = measure_limits(target.cpu.threads);
  } else {
    announce("optimizing");
    forms = forms_of(graph, target, progress);
  }
  announce("describing");
  const Json json = Describer(forms, target, inputs).report(request.model, profile);
  return {text_of(json, 2), page_with(json)};
}

}  // namespace plait::driver

// `plait inspect`: what a model holds, and which of that plait lacks.
#include "plait/inspect.hpp"

#include "cli/request.hpp"
#include "cli/text.hpp"

namespace plait::cli {
namespace {

std::string mark(bool is_supported) { return is_supported ? "" : "not supported"; }

std::string bytes_text(double bytes) {
  if (bytes < 999.5) return fmt::format("{:.0f} B", bytes);
  if (bytes < 999.5e3) return fmt::format("{:.3g} kB", bytes / 1e3);
  if (bytes < 999.5e6) return fmt::format("{:.3g} MB", bytes / 1e6);
  return fmt::format("{:.2f} GB", bytes / 1e9);
}

/// Leaves out a section without rows.
template <class Item, class Row>
void print_section(std::string_view heading, const std::vector<Item>& items, Row row_of) {
  if (items.empty()) return;
  Table rows;
  for (const Item& item : items) {
    std::vector<std::string>& row = rows.emplace_back(row_of(item));
    row.insert(row.begin(), "");
  }
  fmt::print("{}\n", heading);
  print_table(rows);
}

}  // namespace

void inspect_command(const Request& request) {
  using Row = std::vector<std::string>;
  const Inspection model = inspect(Model::load(request.model));
  const auto port_row = [](const Inspection::Port& port) {
    return Row{name_text(port.name), port.type,
               port.has_default && port.is_supported ? "has a default" : mark(port.is_supported)};
  };
  print_section("inputs", model.inputs, port_row);
  print_section("outputs", model.outputs, port_row);
  print_section("opsets", model.opsets, [](const Inspection::Opset& opset) {
    return Row{opset.domain.empty() ? "ai.onnx" : name_text(opset.domain),
               std::to_string(opset.version), mark(opset.is_supported)};
  });
  std::vector<std::string> lacking;
  print_section("operators", model.operators, [&](const Inspection::Operator& op) {
    const std::string name = name_text(op.domain.empty() ? op.name : op.domain + "." + op.name);
    if (!op.is_supported) lacking.push_back(name);
    return Row{name, std::to_string(op.nodes), mark(op.is_supported)};
  });
  print_section("weights", model.weights, [](const Inspection::Weights& weights) {
    return Row{weights.type, count_text(weights.tensors, "tensor"),
               fmt::format("{:.0f} element{}", weights.elements, weights.elements == 1 ? "" : "s"),
               weights.bytes > 0 ? bytes_text(weights.bytes) : ""};
  });
  print_section("external data", model.external_data, [](const Inspection::DataFile& file) {
    return Row{name_text(file.location), file.fault};
  });
  if (!lacking.empty())
    fmt::print("plait lacks {}: {}\n", count_text(lacking.size(), "operator"), join(lacking));
}

}  // namespace plait::cli

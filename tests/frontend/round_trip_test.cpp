// Graphs come back from text and from JSON, and functions from JSON, as they went.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/support.hpp"
#include "compile/random_graph.hpp"
#include "driver/compile/pipeline.hpp"
#include "frontend/text/text.hpp"
#include "interpret/interpret.hpp"
#include "ir/json.hpp"
#include "ir/print.hpp"

namespace plait::testing {
namespace {

std::string printed(const ir::Graph& graph) { return text::format(text::transcribe(graph)); }

std::vector<Array> inputs_for(const ir::Graph& graph, uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::map<std::string, int64_t> sizes{{"m", 1 + seed % 5}, {"n", seed % 7}};
  return mapped(graph.inputs, [&](ir::Tensor input) {
    const Array array(input.dtype(), mapped(input.shape(), [&](ir::Expr size) {
                        return size.is_literal() ? size.bits() : sizes.at(size.name());
                      }));
    for (int64_t n = 0; n < array.count(); ++n)
      ir::store_literal(array, n,
                        ir::literal(input.dtype(), static_cast<double>(random() % 33) / 4 - 2));
    return array;
  });
}

void expect_same_results(const ir::Graph& found, const ir::Graph& original, uint64_t seed) {
  const std::vector<Array> inputs = inputs_for(original, seed);
  const std::vector<Array> expected = interpret::evaluate(original, inputs);
  const std::vector<Array> outputs = interpret::evaluate(found, inputs);
  ASSERT_EQ(outputs.size(), expected.size());
  for (size_t n = 0; n < outputs.size(); ++n) {
    ASSERT_EQ(outputs[n].dtype(), expected[n].dtype());
    ASSERT_EQ(outputs[n].shape(), expected[n].shape());
    for (int64_t at = 0; at < outputs[n].count(); ++at) {
      const double a = outputs[n].real_at(at);
      const double b = expected[n].real_at(at);
      ASSERT_TRUE(a == b || (std::isnan(a) && std::isnan(b))) << a << " is not " << b;
    }
  }
}

/// Otherwise it would gain a check for each subscript that is printed as `unchecked`.
ir::Graph trusting(text::Document document) {
  document.is_trusted = true;
  return text::elaborate(document);
}

void expect_round_trips(ir::Graph (*generate)(uint64_t), uint64_t count) {
  for (uint64_t seed = 0; seed < count; ++seed) {
    const ir::Graph graph = generate(seed);
    const std::string listing = printed(graph);
    SCOPED_TRACE("seed " + std::to_string(seed) + "\n" + listing);
    const ir::Graph parsed = trusting(text::parse(listing));
    EXPECT_EQ(printed(parsed), listing);
    expect_same_results(parsed, graph, seed);

    const std::string json = text::to_json(text::transcribe(graph));
    const ir::Graph loaded = trusting(text::from_json(json));
    EXPECT_EQ(text::to_json(text::transcribe(loaded)), json);
    expect_same_results(loaded, graph, seed);
  }
}

TEST(RoundTrip, RandomFormulasComeBack) { expect_round_trips(random_formula, 400); }
TEST(RoundTrip, RandomGraphsComeBack) { expect_round_trips(random_graph, 400); }

TEST(RoundTrip, RandomGraphsFunctionsComeBack) {
  const char* const targets[] = {"cpu:x86-64-v4", "cuda:sm_90", "hip:gfx942", "opencl:pvc"};
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const target::Target target = driver::target_for({.target = targets[seed % 4], .threads = 3});
    const ir::Graph graph =
        optimize::separate_weights(driver::optimized(random_graph(seed), target)).main;
    const driver::Forms forms = driver::translate(graph, target);
    for (const ir::Module& module :
         {lower::make_mixed(forms.schedule, forms.lowered.placement).module,
          forms.lowered.module}) {
      const std::string json = ir::to_json(module);
      const ir::Module loaded = ir::module_from_json(json);
      ASSERT_EQ(ir::to_string(loaded), ir::to_string(module)) << "seed " << seed;
      ASSERT_EQ(ir::to_json(loaded), json) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace plait::testing

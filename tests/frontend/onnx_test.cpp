// What Python cannot see of the importer, and encodings that its protobuf library never writes.
#include <gtest/gtest.h>

#include <protozero/pbf_writer.hpp>

#include "frontend/onnx/import.hpp"
#include "plait/error.hpp"

namespace plait::onnx {
namespace {

template <class Write>
std::string encode(Write write) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  write(out);
  return bytes;
}

std::string field(int number, const std::string& bytes) {
  return encode([&](auto& out) { out.add_bytes(number, bytes); });
}
std::string field(int number, int64_t value) {
  return encode([&](auto& out) { out.add_int64(number, value); });
}

/// A model whose output is the value "v".
std::string model_of(const std::string& graph) {
  return field(1, 10) + field(7, graph + field(12, field(1, "v"))) + field(8, field(2, 21));
}

ir::Graph import_model(const Source& source, const std::map<std::string, int64_t>& dims = {}) {
  return import_variant(source, {dims}).graph;
}

/// The initializer "v", of two floats.
std::string with_weights(const std::string& data) {
  return model_of(field(5, field(1, 2) + field(2, 1) + field(8, "v") + data));
}

TEST(OnnxImport, WeightsPointIntoTheModel) {
  const std::string floats("\0\0\x80\x3f\0\0\0\xc0", 8);
  for (const int raw_or_typed : {9, 4}) {
    const std::string model = with_weights(field(raw_or_typed, floats));
    const Array weights = import_model({model}).outputs[0].tensor.data();
    EXPECT_EQ(static_cast<const void*>(weights.data()), model.data() + model.find(floats));
    EXPECT_EQ(weights.real_at(1), -2);
  }
}

TEST(OnnxImport, RepeatedFieldsNeedNotBePacked) {
  const std::string model = with_weights(encode([](auto& out) {
    out.add_float(4, 1.5F);
    out.add_float(4, -2.5F);
  }));
  const Array weights = import_model({model}).outputs[0].tensor.data();
  EXPECT_EQ(weights.real_at(0), 1.5);
  EXPECT_EQ(weights.real_at(1), -2.5);
}

std::string input_of(const std::string& name, const std::vector<std::string>& dims) {
  std::string shape;
  for (const std::string& dim : dims) shape += field(1, dim);
  return field(11, field(1, name) + field(2, field(1, field(1, 1) + field(2, shape))));
}

TEST(OnnxImport, SizesAreSharedByNameAndHintedByPlace) {
  const std::string length = field(2, "length");
  // Wide enough that the first guesses give a tensor of ordinary size, and so stand.
  const std::string model = model_of(input_of("v", {field(2, "batch"), length, field(1, 512)}) +
                                     input_of("w", {"", field(1, 3)}) + input_of("u", {length}));
  const ir::Graph graph = import_model({model});
  const auto size = [&](int input, int axis) { return graph.inputs[input].dim(axis); };
  EXPECT_EQ(size(0, 1), size(2, 0));
  EXPECT_EQ(size(1, 0).name(), "w_dim0");
  EXPECT_EQ(graph.context->hint(size(0, 0)), 1);
  EXPECT_EQ(graph.context->hint(size(0, 1)), 128);
  EXPECT_EQ(graph.context->hint(size(1, 0)), 128);
  EXPECT_EQ(import_model({model}, {{"length", 7}}).inputs[2].dim(0), ir::Expr(7));
}

TEST(OnnxImport, DeepNestingIsRefused) {
  std::string graph;
  for (int depth = 0; depth < 5000; ++depth) graph = field(1, field(5, field(6, graph)));
  EXPECT_THROW(import_model({model_of(graph)}), UnsupportedError);
}

}  // namespace
}  // namespace plait::onnx

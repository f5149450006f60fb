// Field numbers are those of onnx.proto.
#include "frontend/onnx/outline.hpp"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

namespace plait::onnx {
namespace {

/// A field of this size is kept whole, whatever it holds.
constexpr size_t kShortBytes = 1024;
constexpr size_t kWindowBytes = 8192;
/// A key, and a number or a length.
constexpr size_t kHeadBytes = 20;
/// More than `parse_model` accepts.
constexpr int kMostDepth = 256;

enum class Holds : uint8_t {
  Model,
  Function,
  Graph,
  Node,
  Attribute,
  Sparse,
  Tensor,
  Elements,
  Other
};

/// The ways from a model to the elements of a tensor.
Holds content_of(Holds message, uint32_t field) {
  using enum Holds;
  constexpr struct {
    Holds message;
    uint32_t field;
    Holds content;
  } kWays[] = {{Model, 7, Graph},         {Model, 25, Function},   {Function, 7, Node},
               {Function, 11, Attribute}, {Graph, 1, Node},        {Graph, 5, Tensor},
               {Graph, 15, Sparse},       {Node, 5, Attribute},    {Attribute, 5, Tensor},
               {Attribute, 6, Graph},     {Attribute, 22, Sparse}, {Sparse, 1, Tensor},
               {Sparse, 2, Tensor},       {Tensor, 4, Elements},   {Tensor, 5, Elements},
               {Tensor, 7, Elements},     {Tensor, 9, Elements},   {Tensor, 10, Elements},
               {Tensor, 11, Elements}};
  for (const auto& way : kWays) {
    if (way.message == message && way.field == field) return way.content;
  }
  return Other;
}

class Outliner {
 public:
  explicit Outliner(const OpenFile& file) : file_(file) {}

  std::string outline(Holds message, size_t start, size_t end, int depth) {
    std::string kept;
    while (start < end) {
      const Field field = field_at(start, end);
      const bool is_whole = field.end - start <= kShortBytes || depth == kMostDepth;
      const Holds content = is_whole ? Holds::Other : content_of(message, field.number);
      if (content == Holds::Other) {
        kept += bytes(start, field.end - start);
      } else if (content != Holds::Elements) {
        const std::string inner = outline(content, field.payload, field.end, depth + 1);
        protozero::pbf_writer(kept).add_message(field.number, inner);
      }
      start = field.end;
    }
    return kept;
  }

 private:
  struct Field {
    uint32_t number;
    size_t payload;
    size_t end;
  };

  Field field_at(size_t start, size_t end) {
    const std::string_view head = bytes(start, std::min(kHeadBytes, end - start));
    protozero::pbf_reader in(head.data(), head.size());
    in.next();
    size_t length = 0;
    if (in.wire_type() != protozero::pbf_wire_type::length_delimited) in.skip();
    const char* payload = in.data().data();
    if (in.wire_type() == protozero::pbf_wire_type::length_delimited)
      length = protozero::decode_varint(&payload, head.data() + head.size());
    const size_t at = start + (payload - head.data());
    if (length > end - at) throw protozero::end_of_buffer_exception();
    return {in.tag(), at, at + length};
  }

  /// Valid until the next call. No call starts before the last one did.
  std::string_view bytes(size_t start, size_t count) {
    if (start + count > window_start_ + window_.size()) {
      window_ = file_.read(start, std::max(count, kWindowBytes));
      window_start_ = start;
    }
    return std::string_view(window_).substr(start - window_start_, count);
  }

  const OpenFile& file_;
  std::string window_;
  size_t window_start_ = 0;
};

}  // namespace

std::string outline_of(const OpenFile& file) {
  try {
    return Outliner(file).outline(Holds::Model, 0, file.size(), 0);
  } catch (const protozero::exception&) {
    return file.read(0, kShortBytes);
  }
}

}  // namespace plait::onnx

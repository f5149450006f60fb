// All that the runtime knows of a model, as tables.
//
// A set of tables is one block of bytes with no pointer in it, so the same block serves in the
// process that compiled it, in the cache, in a pickle and in a library. Only the build that wrote
// it reads it. Text from the model is already quoted, and messages are as whole as they can be.
#pragma once

#include <cstdint>
#include <span>

#include "runtime/device_weights.hpp"
#include "runtime/kernel_form.hpp"

namespace plait::runtime {

template <class Row>
struct Rows {
  int32_t offset = 0;  ///< From the start of the block.
  int32_t count = 0;
};
/// A NUL follows it.
using Text = Rows<char>;

/// A bool that leaves no padding.
struct Flag {
  Flag(bool value = false) : value(value ? 1 : 0) {}  // NOLINT(*-explicit-*)
  operator bool() const { return value != 0; }        // NOLINT(*-explicit-*)
  int32_t value;
};

/// A block that starts with a `Root`, and is aligned to 8 bytes.
template <class Root>
class Tables {
 public:
  explicit Tables(const char* block) : block_(block) {}

  const Root* operator->() const { return reinterpret_cast<const Root*>(block_); }
  template <class Row>
  std::span<const Row> operator[](Rows<Row> Root::* table) const {
    return (*this)[operator->()->*table];
  }
  template <class Row>
  std::span<const Row> operator[](Rows<Row> rows) const {
    return {reinterpret_cast<const Row*>(block_ + rows.offset), static_cast<size_t>(rows.count)};
  }
  const char* text(Text text) const { return block_ + text.offset; }

 private:
  const char* block_;
};

/// What a model declares.
struct Interface {
  /// How a plait_tensor spells an element type.
  struct Type {
    Text name;  ///< Empty if no type has this number.
    int32_t code = 0;
    int32_t bits = 0;
  };
  struct Input {
    Text name;
    Text type;  ///< "f32[batch, 3]"
    int32_t element_type;
    Rows<int64_t> shape;  ///< -1 where only a call tells.
    Flag has_shape;
    Flag is_sequence;
    Flag may_be_absent;
  };
  struct Output {
    Text name;
    int32_t element_type;
  };

  Rows<Type> types;  ///< By ONNX's numbers.
  Rows<Input> inputs;
  Text input_names;  ///< "the model's inputs are ..."
  Rows<Output> outputs;
  Text target;
  /// The GPU whose arrays it takes, in DLPack's numbers; or PLAIT_CPU.
  int32_t device_type;
  int32_t device_id;
};

/// Which calls one graph serves, how their values reach its inputs, and how its outputs become the
/// model's.
struct Binding {
  struct Place {
    int32_t parameter = -1;  ///< -1 for the state of random operators.
    int32_t element = 0;
    int32_t axis = 0;
  };
  /// One thing that the graph assumes of a call.
  struct Term {
    enum class Kind : int32_t {  // NOLINT(performance-enum-size): it leaves no padding.
      Form,                      ///< The parameter has this `form`, with `number` tensors.
      Rank,                      ///< The tensor has `number` axes.
      Size,                      ///< The axis has the size `number`.
      Equal,                     ///< The axis has the size of `other`.
      Elements,                  ///< The tensor holds these `bytes`.
    };
    Kind kind;
    Place place;
    Place other;
    int32_t form = 0;
    int64_t number = 0;
    Text bytes;
    Text text;
  };
  /// One of the model's outputs, which is made of `tensors` of the graph's, from the `first`.
  struct Result {
    int32_t form;
    int32_t first;
    int32_t tensors;
    Flag is_packed;  ///< Then they are all the elements, and their shapes as i64[length, rank].
  };

  Rows<Term> terms;         ///< They are tested in order.
  Rows<Place> sources;      ///< By the graph's inputs.
  Rows<Result> results;     ///< By the model's outputs.
  Rows<int32_t> result_of;  ///< By the graph's outputs.
  /// The checks whose failure means only that the call needs another graph.
  Rows<int32_t> guards;
};

/// A graph, as it was compiled. Steps are as in lower/overlaps.hpp.
struct Code {
  struct Input {
    int32_t element_type;
    int32_t last_read;
  };
  struct Output {
    int32_t element_type;
    int32_t first_write;
    Rows<int32_t> takes_over;
  };
  struct Check {
    Text message;  ///< It may hold "{found}" and "{limit}".
    Flag is_about_sizes;
  };
  /// A symbol, for messages.
  struct Size {
    Text name;
    int32_t input;
    int32_t axis;
  };
  struct GpuKernel {
    KernelForm form;
    Text name;
    Text text;
  };
  struct GpuBinary {
    int32_t first;
    int32_t count;
    Text bytes;
  };

  Rows<Input> inputs;
  Rows<Output> outputs;
  Rows<WeightId> weights;
  Rows<Check> checks;
  Rows<Size> sizes;
  int32_t kernels;
  Rows<int32_t> kernel_of_launch;

  Text prelude;
  Rows<GpuKernel> gpu_kernels;
  Rows<Text> options;
  Rows<int32_t> source_of_launch;
  Rows<GpuBinary> binaries;
  Text built_for;
  /// Whether each tensor on a GPU is to have a buffer of just its size.
  Flag is_apart;
};

}  // namespace plait::runtime

#include "driver/store/identity.hpp"

#include <link.h>

#include <cstring>

#include "base/narrow.hpp"
#include "base/support.hpp"
#include "driver/store/archive.hpp"
#include "frontend/onnx/tensor_data.hpp"
#include "frontend/text/syntax.hpp"

namespace plait::driver {
namespace {

std::string build_note_in(std::string_view notes) {
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    Elf64_Nhdr note{};
    std::memcpy(&note, notes.data(), sizeof(note));
    const size_t start = sizeof(note) + round_up(note.n_namesz, 4);
    if (start + note.n_descsz > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID) return std::string(notes.substr(start, note.n_descsz));
    notes.remove_prefix(std::min<size_t>(notes.size(), start + round_up(note.n_descsz, 4)));
  }
  return "";
}

int find_own_build(dl_phdr_info* module, size_t /*size*/, void* found) {
  const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
  const uintptr_t own = reinterpret_cast<uintptr_t>(&find_own_build) - module->dlpi_addr;
  const auto holds_this_code = [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && own - segment.p_vaddr < segment.p_memsz;
  };
  if (std::ranges::none_of(segments, holds_this_code)) return 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_NOTE) continue;
    *static_cast<std::string*>(found) += build_note_in(
        {reinterpret_cast<const char*>(module->dlpi_addr + segment.p_vaddr), segment.p_memsz});
  }
  return 1;
}

/// Finds a model's external tensors, with the importer's own reader and so under its rules.
class ExternalData {
 public:
  explicit ExternalData(const onnx::Source& source) : reader_(source) {
    const onnx::ModelProto model = onnx::parse_model(source.bytes, "the model");
    add(model.graph);
    for (const onnx::FunctionProto& function : model.functions) {
      add(function.defaults);
      add(function.body);
    }
  }

  const std::vector<Array>& arrays() const { return arrays_; }

 private:
  void add(const onnx::TensorProto& tensor) {
    if (!tensor.is_external) return;
    // As bytes, which the reader has no need to unpack.
    uint64_t bits = bit_width(onnx::dtype_of(tensor.data_type));
    for (const int64_t size : tensor.dims) bits *= size;
    onnx::TensorProto bytes = tensor;
    bytes.data_type = static_cast<int64_t>(DType::U8);
    bytes.dims = {static_cast<int64_t>((bits + 7) / 8)};
    arrays_.push_back(reader_.read(bytes));
  }

  void add(const onnx::SparseTensorProto& tensor) {
    add(tensor.values);
    add(tensor.indices);
  }

  void add(const onnx::AttributeProto& attribute) {
    add(attribute.tensor);
    add(attribute.sparse);
    add(attribute.graphs);
  }

  void add(const onnx::GraphProto& graph) {
    add(graph.initializers);
    add(graph.sparse_initializers);
    for (const onnx::NodeProto& node : graph.nodes) add(node.attributes);
  }

  template <class T>
  void add(const std::vector<T>& items) {
    for (const T& item : items) add(item);
  }

  onnx::TensorReader reader_;
  std::vector<Array> arrays_;
};

void write_tree(Writer& writer, const text::Node& node) {
  const auto& [kind, text, parts, at, data] = node;
  writer(kind, text, at, parts.size(), data != nullptr);
  if (data != nullptr) writer(*data);
  for (const text::Node& part : parts) write_tree(writer, part);
}

}  // namespace

const std::string& build_identity() {
  static const std::string& identity = *[] {
    auto* found = new std::string;
    dl_iterate_phdr(find_own_build, found);
    return found;
  }();
  return identity;
}

Digest external_data_of(const frontend::Source& source) {
  const onnx::Source* model = source.as_onnx();
  return model != nullptr ? digest_of(ExternalData(*model).arrays(), Pages::Release) : Digest();
}

Digest content_of(const frontend::Source& source) {
  Writer writer;
  if (const onnx::Source* model = source.as_onnx()) {
    const Array file = array_of(model->bytes, model->owner);
    writer(external_data_of(source), digest_of({&file, 1}, Pages::Release));
  } else {
    // Its path and places end up in the names of kernels' origins.
    const text::Document& document = *source.as_document();
    write_tree(writer(document.path, document.text, document.is_trusted), document.kernel);
  }
  return writer.digest();
}

}  // namespace plait::driver

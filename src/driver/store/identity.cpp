#include "driver/store/identity.hpp"

#include <link.h>

#include <cstring>

#include "base/support.hpp"
#include "driver/store/archive.hpp"
#include "frontend/onnx/external_data.hpp"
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

Digest content_of(const frontend::Source& source) {
  if (const onnx::Source* model = source.as_onnx()) {
    const Array bytes = array_of(model->bytes, model->owner);
    std::vector<Digest> files{digest_of({&bytes, 1}, Pages::Release)};
    if (model->external == nullptr) return content_of(files);
    for (const auto& [location, file] : *model->external) {
      const auto parts = mapped(file.parts, [](const auto& entry) { return entry.second; });
      files.push_back(digest_of(parts, Pages::Release));
    }
    return content_of(files);
  }
  // Its path and places end up in the names of kernels' origins.
  const text::Document& document = *source.as_document();
  Writer writer;
  write_tree(writer(document.path, document.text, document.is_trusted), document.kernel);
  return writer.digest();
}

Digest content_of(const std::vector<Digest>& files) { return Writer()(files).digest(); }

}  // namespace plait::driver

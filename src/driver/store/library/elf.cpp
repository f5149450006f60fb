#include "driver/store/library/elf.hpp"

#include <elf.h>

#include <cstring>
#include <functional>
#include <set>

#include "base/error.hpp"
#include "base/support.hpp"
#include "runtime/processor.hpp"

namespace plait::driver {
namespace {

constexpr std::string_view kSealMark = "\nplait seal 1 ";
constexpr size_t kSealBytes = kSealMark.size() + 32;

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  ensure(offset <= bytes.size() && sizeof(T) <= bytes.size() - offset, "an object is cut short");
  T value{};
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

template <class T>
void write_at(std::string& bytes, size_t offset, const T& value) {
  std::memcpy(bytes.data() + offset, &value, sizeof(T));
}

/// An object's global symbols. Changed names go into a new table of strings, at the object's end.
class Symbols {
 public:
  explicit Symbols(std::string& object) : object_(object) {
    const auto file = read_at<Elf64_Ehdr>(object, 0);
    const auto place_of = [&](size_t section) { return file.e_shoff + section * file.e_shentsize; };
    for (size_t section = 0; table_.sh_type != SHT_SYMTAB; ++section) {
      ensure(section < file.e_shnum, "an object has no symbols");
      table_ = read_at<Elf64_Shdr>(object, place_of(section));
    }
    names_place_ = place_of(table_.sh_link);
    const auto names = read_at<Elf64_Shdr>(object, names_place_);
    names_ = object.substr(names.sh_offset, names.sh_size);
  }

  /// `visit` may change the name.
  void for_each(const std::function<void(std::string& name, bool is_defined)>& visit) {
    const size_t first_global = table_.sh_info * sizeof(Elf64_Sym);
    for (size_t at = first_global; at < table_.sh_size; at += sizeof(Elf64_Sym)) {
      auto symbol = read_at<Elf64_Sym>(object_, table_.sh_offset + at);
      std::string name = names_.c_str() + symbol.st_name;
      visit(name, symbol.st_shndx != SHN_UNDEF);
      if (name == names_.c_str() + symbol.st_name) continue;
      symbol.st_name = names_.size();
      names_ += name + '\0';
      write_at(object_, table_.sh_offset + at, symbol);
    }
  }

  void store_names() {
    auto names = read_at<Elf64_Shdr>(object_, names_place_);
    names.sh_offset = object_.size();
    names.sh_size = names_.size();
    write_at(object_, names_place_, names);
    object_ += names_;
  }

 private:
  std::string& object_;
  Elf64_Shdr table_{};
  size_t names_place_;
  std::string names_;
};

}  // namespace

std::vector<std::string> with_prefix(std::vector<std::string> objects, std::string_view prefix) {
  std::set<std::string> defined;
  for (std::string& object : objects) {
    Symbols(object).for_each([&](const std::string& name, bool is_defined) {
      if (is_defined) defined.insert(name);
    });
  }
  for (std::string& object : objects) {
    Symbols symbols(object);
    symbols.for_each([&](std::string& name, bool) {
      if (defined.contains(name)) name.insert(0, prefix);
    });
    symbols.store_names();
  }
  return objects;
}

std::string seal_of(const Array& library) {
  return std::string(kSealMark) + hex(digest_of({&library, 1}, Pages::Release));
}

void require_loadable(const Array& library, const std::string& path) {
  const std::string_view bytes = bytes_of(library);
  if (bytes.size() < sizeof(Elf64_Ehdr) + kSealBytes || !bytes.starts_with(ELFMAG) ||
      bytes.find("plait_entry") == std::string_view::npos) {
    fail<ModelError>("{} is not a library that plait compiled", quote(path));
  }
  const auto file = read_at<Elf64_Ehdr>(bytes, 0);
  const size_t before_seal = bytes.size() - kSealBytes;
  const std::string_view seal = bytes.substr(before_seal);
  // The table of sections is what a linker writes last.
  if (file.e_shoff > bytes.size() ||
      file.e_shnum * sizeof(Elf64_Shdr) > bytes.size() - file.e_shoff ||
      (seal.starts_with(kSealMark) &&
       seal != seal_of(array_of(bytes.substr(0, before_seal), library.owner())))) {
    fail<ModelError>("{} is damaged or cut short", quote(path));
  }
  const std::string_view machine = file.e_machine == EM_AARCH64 ? "aarch64" : "x86_64";
  if (machine != runtime::kMachine)
    fail<DeviceError>("{} is for {}, and this machine is {}", quote(path), machine,
                      runtime::kMachine);
}

}  // namespace plait::driver

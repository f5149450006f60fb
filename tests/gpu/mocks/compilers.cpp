// The entry points of libnvrtc and libhiprtc. The emulation does the compiling.
#include <algorithm>
#include <cstring>
#include <utility>

#include "gpu/mocks/machine.hpp"
#include "runtime/cuda_api.hpp"

namespace plait::mocks {
namespace {

constexpr int kInvalidOption = 5;
constexpr int kCompilationFailed = 6;
/// As in CUDA 13.0.
constexpr int kArchitectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

struct Program {
  std::string text;
  std::string log;
  std::string image;
  bool is_ptx = false;
};

Program& program_at(void* handle) { return *static_cast<Program*>(handle); }

/// By the names in runtime/cuda_api.hpp. Threads may compile at once, so it takes no lock to.
struct Compiler {
  Machine& machine;

  static int version(int* major, int* minor) {
    *major = 13;
    *minor = 0;
    return kSuccess;
  }

  int create(void** handle, const char* text, const char*, int headers, const char* const*,
             const char* const*) const {
    return machine.serve("create program", [&] {
      require(headers == 0, kInvalidValue, "the mock has no headers");
      *handle = new Program{text};
      ++machine.counters["program"];
    });
  }

  int destroy(void** handle) const {
    return machine.serve("destroy program", [&] {
      delete &program_at(std::exchange(*handle, nullptr));
      --machine.counters["program"];
    });
  }

  int compile(void* handle, int count, const char* const* given) const {
    Program& program = program_at(handle);
    const std::vector<std::string> options(given, given + count);
    const bool is_wide = std::ranges::count(options, "-DPLAIT_WIDE") > 0;
    if (const int code = machine.serve(is_wide ? "compile wide" : "compile", [] {})) {
      program.log = "error: the mock refused";
      return code;
    }
    const std::string architecture = architecture_in(options);
    if (architecture.empty()) return kInvalidOption;
    const emulation::Compiled compiled = emulation::compile(program.text, options);
    program.log = compiled.log;
    if (compiled.image.empty()) return kCompilationFailed;
    ImageHeader header;
    architecture.copy(header.architecture, sizeof(header.architecture) - 1);
    program.image = std::string(reinterpret_cast<char*>(&header), sizeof(header)) + compiled.image;
    program.is_ptx = architecture.starts_with("compute_");
    return kSuccess;
  }

  /// Empty unless the compiler knows it.
  std::string architecture_in(const std::vector<std::string>& options) const {
    const bool is_nvidia = &machine == &nvidia();
    const std::string prefix = is_nvidia ? "--gpu-architecture=" : "--offload-arch=";
    for (const std::string& option : options) {
      if (!option.starts_with(prefix)) continue;
      std::string name = option.substr(prefix.size());
      if (!is_nvidia ||
          std::ranges::count(kArchitectures, std::stoi(name.substr(name.find('_') + 1))) > 0)
        return name;
    }
    return "";
  }

  static int log_size(void* handle, size_t* bytes) {
    return size_of(program_at(handle).log, bytes);
  }
  static int log(void* handle, char* into) { return copy(program_at(handle).log, into); }
  static int ptx_size(void* handle, size_t* bytes) {
    return size_of(program_at(handle).image, bytes);
  }
  static int ptx(void* handle, char* into) { return copy(program_at(handle).image, into); }
  /// There is no machine code for a virtual architecture.
  static int binary_size(void* handle, size_t* bytes) {
    *bytes = 0;
    return program_at(handle).is_ptx ? kSuccess : ptx_size(handle, bytes);
  }
  static int binary(void* handle, char* into) {
    return program_at(handle).is_ptx ? kSuccess : ptx(handle, into);
  }

  static int architecture_count(int* count) {
    *count = std::size(kArchitectures);
    return kSuccess;
  }
  static int architectures(int* into) {
    std::ranges::copy(kArchitectures, into);
    return kSuccess;
  }

  static int size_of(const std::string& text, size_t* bytes) {
    *bytes = text.size() + 1;
    return kSuccess;
  }
  static int copy(const std::string& text, char* into) {
    std::memcpy(into, text.c_str(), text.size() + 1);
    return kSuccess;
  }
};

}  // namespace

#define PLAIT_NVRTC(name, symbol, ...) \
  PLAIT_ENTRY_POINT(symbol, Compiler{nvidia()}.name(args...), __VA_ARGS__)
#define PLAIT_BOTH(name, for_nvidia, for_amd, ...) \
  PLAIT_NVRTC(name, for_nvidia, __VA_ARGS__)       \
  PLAIT_ENTRY_POINT(for_amd, Compiler{amd()}.name(args...), __VA_ARGS__)

PLAIT_COMPILER_FUNCTIONS(PLAIT_BOTH)
PLAIT_NVRTC_FUNCTIONS(PLAIT_NVRTC)

}  // namespace plait::mocks

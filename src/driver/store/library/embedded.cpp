#include "driver/store/library/embedded.hpp"

#include "runtime/processor.hpp"

// The build defines the files' paths.
#define PLAIT_EMBED(name, path)                                               \
  asm(".pushsection .rodata\n"                                                \
      "plait_" #name "_start: .incbin \"" path                                \
      "\"\n"                                                                  \
      "plait_" #name                                                          \
      "_end:\n"                                                               \
      ".popsection");                                                         \
  extern "C" [[gnu::visibility("hidden")]] const char plait_##name##_start[]; \
  extern "C" [[gnu::visibility("hidden")]] const char plait_##name##_end[];   \
  static std::string_view embedded_##name() { return {plait_##name##_start, plait_##name##_end}; }

PLAIT_EMBED(public_header, PLAIT_SOURCE_DIR "/include/plait/plait.h")
PLAIT_EMBED(runtime_header, PLAIT_SOURCE_DIR "/src/runtime/abi.h")
PLAIT_EMBED(image_header, PLAIT_SOURCE_DIR "/src/runtime/standalone/image.h")
PLAIT_EMBED(own_runtime, PLAIT_OWN_RUNTIME)
PLAIT_EMBED(other_runtime, PLAIT_OTHER_RUNTIME)

namespace plait::driver {

std::string_view public_header() { return embedded_public_header(); }
std::string_view runtime_header() { return embedded_runtime_header(); }
std::string_view image_header() { return embedded_image_header(); }

std::string_view runtime_archive(std::string_view machine) {
  return machine == runtime::kMachine ? embedded_own_runtime() : embedded_other_runtime();
}

}  // namespace plait::driver

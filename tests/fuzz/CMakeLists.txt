set(fuzzers onnx text json npy)

if(NOT PLAIT_FUZZERS)
  # Only compiled, so that they keep up with the readers.
  list(TRANSFORM fuzzers APPEND .cpp)
  add_library(plait_fuzzer_objects OBJECT entry.cpp ${fuzzers})
  target_include_directories(plait_fuzzer_objects PRIVATE ..)
  target_link_libraries(plait_fuzzer_objects PRIVATE plait_objects)
  return()
endif()

# The layers that the readers stand on, and no more: a fuzzer has no use for LLVM.
set(src ${PROJECT_SOURCE_DIR}/src)
file(GLOB_RECURSE reader_sources CONFIGURE_DEPENDS
  ${src}/base/*.cpp ${src}/ir/*.cpp ${src}/ops/*.cpp ${src}/frontend/*.cpp)
add_library(plait_readers STATIC ${reader_sources} ${src}/cli/npy.cpp ${src}/cli/text.cpp)
target_include_directories(plait_readers PUBLIC ${PROJECT_SOURCE_DIR}/include ${src} ..)
target_link_libraries(plait_readers PUBLIC fmt::fmt)
target_precompile_headers(plait_readers PRIVATE
  <algorithm> <cmath> <functional> <map> <unordered_map> <unordered_set> <fmt/format.h>)

add_custom_target(fuzzers)
foreach(name ${fuzzers})
  add_executable(fuzz_${name} entry.cpp ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE plait_readers)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})
endforeach()

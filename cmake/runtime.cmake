# The runtime, as a static library. libplait links it, and also carries the archive itself, to link
# into the libraries that it writes. Where there is a cross compiler, it carries the runtime of the
# other architecture too, without the GPU vendors' part.
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS src/runtime/*.cpp)
set(runtime_options -fno-exceptions -fno-rtti -ffunction-sections -fdata-sections)
add_library(plait_runtime STATIC ${runtime_sources})
target_include_directories(plait_runtime PRIVATE include src)
target_include_directories(plait_runtime SYSTEM PRIVATE ${OPENCL_HEADERS} ${XXHASH_HEADER})
target_compile_options(plait_runtime PRIVATE ${runtime_options})

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(other_machine x86_64)
else()
  set(other_machine aarch64)
endif()
find_program(PLAIT_CROSS_CXX ${other_machine}-linux-gnu-g++)
set(other_folder ${PROJECT_BINARY_DIR}/runtime-${other_machine})
set(other_runtime ${other_folder}/runtime.a)
file(MAKE_DIRECTORY ${other_folder})

if(PLAIT_CROSS_CXX)
  list(FILTER runtime_sources EXCLUDE REGEX
    "/(cuda[^/]*|hip|opencl|stream_device|device|library|needs|open_device)\\.cpp$")
  foreach(source IN LISTS runtime_sources)
    cmake_path(GET source STEM name)
    set(object ${other_folder}/${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${PLAIT_CROSS_CXX} -std=c++20 -O1 -fPIC
        -fvisibility=hidden ${runtime_options} -I${PROJECT_SOURCE_DIR}/include
        -I${PROJECT_SOURCE_DIR}/src -idirafter ${XXHASH_HEADER}
        -MD -MF ${object}.d -c ${source} -o ${object} VERBATIM)
    list(APPEND other_objects ${object})
  endforeach()
  find_program(PLAIT_CROSS_AR ${other_machine}-linux-gnu-ar REQUIRED)
  add_custom_command(OUTPUT ${other_runtime} DEPENDS ${other_objects}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${other_runtime}
    COMMAND ${PLAIT_CROSS_AR} rcsD ${other_runtime} ${other_objects} VERBATIM)
else()
  message(STATUS "No ${other_machine}-linux-gnu-g++: plait will not write ${other_machine} libraries")
  add_custom_command(OUTPUT ${other_runtime} COMMAND ${CMAKE_COMMAND} -E touch ${other_runtime})
endif()

set(own_runtime ${PROJECT_BINARY_DIR}/libplait_runtime.a)
set(embedded ${own_runtime} ${other_runtime} include/plait/plait.h src/runtime/abi.h
  src/runtime/standalone/image.h)
list(TRANSFORM embedded PREPEND ${PROJECT_SOURCE_DIR}/ REGEX "^(include|src)/")
set_property(SOURCE src/driver/store/library/embedded.cpp PROPERTY OBJECT_DEPENDS ${embedded})
set_property(SOURCE src/driver/store/library/embedded.cpp PROPERTY COMPILE_DEFINITIONS
  PLAIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PLAIT_OWN_RUNTIME="${own_runtime}"
  PLAIT_OTHER_RUNTIME="${other_runtime}")

cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 LANGUAGES C CXX)

option(PLAIT_TESTS "Build the C++ tests" OFF)
option(PLAIT_FUZZERS "Link the fuzzers, which takes Clang" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
# The compile cache tells builds apart by it.
add_link_options(LINKER:--build-id)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
# Its headers alone: the loader, like every GPU library, is opened at run time.
find_path(OPENCL_HEADERS CL/cl.h REQUIRED)
find_path(XXHASH_HEADER xxhash.h REQUIRED)
find_path(UTF8_HEADERS utf8cpp/utf8.h REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries
  orcjit passes x86codegen x86asmparser aarch64codegen aarch64asmparser)

include(cmake/runtime.cmake)

# Every other layer under src/ but the command and the provider. The tests link these objects directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/(cli|provider|runtime)/")
add_library(plait_objects OBJECT ${sources})
target_include_directories(plait_objects PUBLIC include src)
target_include_directories(plait_objects SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS} ${OPENCL_HEADERS}
  ${XXHASH_HEADER} ${UTF8_HEADERS})
target_link_libraries(plait_objects PUBLIC
  plait_runtime fmt::fmt Threads::Threads ${CMAKE_DL_LIBS} ${llvm_libraries})

set(page ${PROJECT_SOURCE_DIR}/src/driver/report/page)
set(embed_page ${PROJECT_SOURCE_DIR}/cmake/embed_page.cmake)
file(GLOB page_files CONFIGURE_DEPENDS ${page}/*)
add_custom_command(OUTPUT page.cpp DEPENDS ${page_files} ${embed_page}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${page} -DOUTPUT=page.cpp -P ${embed_page} VERBATIM)
target_sources(plait_objects PRIVATE ${PROJECT_BINARY_DIR}/page.cpp)

# The reference evaluator and the test on weights have loops that lower levels do not vectorise.
set_source_files_properties(src/interpret/rows.cpp src/optimize/cpu/paired_weights.cpp
  PROPERTIES COMPILE_OPTIONS -O3)
# A compile spends most of its own time in the algebra of indices.
set_source_files_properties(src/ir/context.cpp src/ir/index.cpp src/ir/memo.cpp src/ir/polynomial.cpp
  src/ir/prove.cpp src/ir/traverse.cpp PROPERTIES COMPILE_OPTIONS -O2)
# And a compile that the cache serves, or a library with a side file, starts by reading these.
set_source_files_properties(src/driver/store/digest.cpp src/runtime/standalone/checksum.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
file(GLOB driver_sources CONFIGURE_DEPENDS src/driver/*.cpp)
set_property(SOURCE ${driver_sources} APPEND PROPERTY
  COMPILE_DEFINITIONS PLAIT_VERSION="${PROJECT_VERSION}")

# LLVM is linked in and hidden, so that another LLVM (an OpenCL driver's) can share the process.
add_library(plait SHARED)
target_include_directories(plait PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(plait PUBLIC cxx_std_20)
target_link_libraries(plait PRIVATE plait_objects)
set(exports ${PROJECT_SOURCE_DIR}/cmake/libplait.map)
target_link_options(plait PRIVATE
  LINKER:--version-script=${exports},--exclude-libs,ALL,--gc-sections,--no-undefined)
set_target_properties(plait PROPERTIES LINK_DEPENDS ${exports})

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
# Linked in, since few systems have it.
find_library(MINIZIP libminizip.a REQUIRED)
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.cpp)
add_executable(plait_command ${command_sources})
target_include_directories(plait_command PRIVATE src)
target_link_libraries(plait_command PRIVATE
  plait fmt::fmt CLI11::CLI11 nlohmann_json::nlohmann_json ${MINIZIP} ZLIB::ZLIB)
set_target_properties(plait_command PROPERTIES OUTPUT_NAME plait)

include(cmake/provider.cmake)

if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()

# The Python module is built for -DPython_EXECUTABLE (which pip passes), or else for ./.venv.
if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
if(Python_EXECUTABLE)
  add_subdirectory(python)
else()
  message(STATUS "No .venv and no Python_EXECUTABLE: leaving out the Python module")
endif()

if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(PLAIT_TESTS OR PLAIT_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

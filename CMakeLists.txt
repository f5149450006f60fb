cmake_minimum_required(VERSION 3.25)
project(plait VERSION 0.1.0 LANGUAGES C CXX)

option(PLAIT_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
llvm_map_components_to_libnames(llvm_libraries
  orcjit passes x86codegen x86asmparser aarch64codegen aarch64asmparser)

# Every layer under src/ but the command. The tests link these objects directly.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/cli/")
add_library(plait_objects OBJECT ${sources})
target_include_directories(plait_objects PUBLIC include src)
target_include_directories(plait_objects SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(plait_objects PUBLIC fmt::fmt Threads::Threads ${llvm_libraries})

file(GLOB runtime_sources CONFIGURE_DEPENDS src/runtime/*.cpp)
set_source_files_properties(${runtime_sources} PROPERTIES COMPILE_OPTIONS "-fno-exceptions;-fno-rtti")
# The reference evaluator spends its time in these loops, which lower levels do not vectorise.
set_source_files_properties(src/interpret/rows.cpp PROPERTIES COMPILE_OPTIONS -O3)

# LLVM is linked in and hidden, so that another LLVM (an OpenCL driver's) can share the process.
add_library(plait SHARED)
target_include_directories(plait PUBLIC include)
target_link_libraries(plait PRIVATE plait_objects)
target_link_options(plait PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

if(PLAIT_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

# The package is assembled in the build tree too, so that PYTHONPATH=build/default/python finds it.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/plait)
# The stable ABI applies only where pip has asked for its component, from Python 3.12 on.
nanobind_add_module(plait_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native.cpp deploy.cpp dlpack.cpp graphs.cpp labels.cpp lending.cpp options.cpp pages.cpp
  sessions.cpp watch.cpp)
set_source_files_properties(watch.cpp PROPERTIES COMPILE_OPTIONS -O3)
target_link_libraries(plait_python PRIVATE plait)
set_target_properties(plait_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH $ORIGIN)

file(MAKE_DIRECTORY ${package}/bin)
file(CREATE_LINK ${PROJECT_BINARY_DIR}/plait ${package}/bin/plait SYMBOLIC)
if(TARGET plait_provider)
  add_dependencies(plait_python plait_provider)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/libplait_provider.so ${package}/libplait_provider.so SYMBOLIC)
endif()
file(GLOB package_files CONFIGURE_DEPENDS
  plait/*.py plait/*.pyi plait/py.typed plait/generate plait/nki_simulator plait/ort plait/torch)
foreach(file IN LISTS package_files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  include(wheel.cmake)
endif()

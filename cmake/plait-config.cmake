# find_package(plait) gives:
#   plait::plait    the compiler, for C++
#   plait::abi      plait/plait.h, for a program that opens compiled models with dlopen
#   plait::command  the command
#   plait_add_model(NAME MODEL [FLAG...])
#     Compiles a model as part of the build, with any flags of `plait compile`. What links to NAME
#     can include NAME.h.
include(${CMAKE_CURRENT_LIST_DIR}/plait-targets.cmake)

function(plait_add_model name model)
  cmake_path(ABSOLUTE_PATH model)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/plait_models/${name})
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(OUTPUT ${folder}/lib${name}.so ${folder}/${name}.h
    DEPENDS ${model} plait::command
    COMMAND plait::command compile ${model} -o ${folder}/lib${name}.so ${ARGN}
    COMMAND ${CMAKE_COMMAND} -E rename ${folder}/lib${name}.h ${folder}/${name}.h VERBATIM)
  add_custom_target(${name}_compiled DEPENDS ${folder}/lib${name}.so)
  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${folder}/lib${name}.so
    IMPORTED_NO_SONAME TRUE INTERFACE_INCLUDE_DIRECTORIES ${folder})
  add_dependencies(${name} ${name}_compiled)
endfunction()

add_library(plait_emulation STATIC compiler.cpp instructions.cpp machine.cpp)
target_include_directories(plait_emulation PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(plait_emulation PRIVATE
  EMULATION_COMPILER="${CMAKE_CXX_COMPILER}"
  EMULATION_HEADERS="${CMAKE_CURRENT_SOURCE_DIR}"
  EMULATION_CACHE="${CMAKE_CURRENT_BINARY_DIR}/compiled")
target_link_libraries(plait_emulation PRIVATE ${CMAKE_DL_LIBS})

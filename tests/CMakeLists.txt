find_package(GTest REQUIRED)

add_subdirectory(gpu/emulation)
add_subdirectory(gpu/doubles)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/gpu/(doubles|emulation)/")
add_executable(plait_tests ${test_sources})
target_include_directories(plait_tests PRIVATE .)
target_compile_options(plait_tests PRIVATE -O0)
target_link_libraries(plait_tests PRIVATE
  plait_objects plait_emulation GTest::gmock GTest::gtest_main rapidcheck)
add_test(NAME plait_tests COMMAND plait_tests)

set_property(SOURCE gpu/trial.cpp PROPERTY COMPILE_DEFINITIONS
  PLAIT_PYTHON="${Python_EXECUTABLE}"
  PLAIT_VENDOR_COMPILERS="${PROJECT_SOURCE_DIR}/tools/vendor_compilers.py")

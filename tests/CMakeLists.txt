find_package(GTest REQUIRED)

add_subdirectory(gpu/emulation)
add_subdirectory(gpu/mocks)

add_library(plait_harness OBJECT compile/harness.cpp compile/random_graph.cpp)
target_include_directories(plait_harness PUBLIC .)
target_compile_options(plait_harness PUBLIC -O0)
target_link_libraries(plait_harness PUBLIC plait_objects GTest::gmock GTest::gtest_main)

# python/gpu/test_on_device.py runs these once for each kind of device.
file(GLOB device_test_sources CONFIGURE_DEPENDS gpu/on_device/*.cpp)
add_executable(plait_device_tests ${device_test_sources})
target_link_libraries(plait_device_tests PRIVATE plait_harness plait_objects)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX
  "/tests/(fuzz/|gpu/(mocks|emulation|on_device)/|compile/(harness|random_graph).cpp)")
add_executable(plait_tests ${test_sources})
target_link_libraries(plait_tests PRIVATE plait_harness plait_objects plait_emulation rapidcheck)
add_test(NAME plait_tests COMMAND plait_tests)

set_property(SOURCE gpu/trial.cpp PROPERTY COMPILE_DEFINITIONS
  PLAIT_PYTHON="${Python_EXECUTABLE}"
  PLAIT_VENDOR_COMPILERS="${PROJECT_SOURCE_DIR}/tools/vendor_compilers.py")
set_property(SOURCE compile/aarch64_test.cpp PROPERTY COMPILE_DEFINITIONS
  PLAIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

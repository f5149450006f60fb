# One library plays all four. `all` and `drivers` are folders for PLAIT_LIBRARY_PATH; with the
# second, plait finds the vendors' real compilers.
add_library(plait_mocks MODULE compilers.cpp drivers.cpp machine.cpp signatures.cpp)
target_include_directories(plait_mocks PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(plait_mocks PRIVATE -O0)
target_link_libraries(plait_mocks PRIVATE plait_emulation)

find_path(CUDA_HEADERS nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
find_path(HIP_HEADERS hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
foreach(headers IN ITEMS CUDA_HEADERS HIP_HEADERS)
  if(${headers})
    target_include_directories(plait_mocks SYSTEM PRIVATE ${${headers}})
  endif()
endforeach()

foreach(name IN ITEMS all/libcuda.so.1 all/libnvrtc.so.13 all/libamdhip64.so.7 all/libhiprtc.so.7
                      drivers/libcuda.so.1 drivers/libamdhip64.so.7)
  cmake_path(GET name PARENT_PATH folder)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
  file(CREATE_LINK ../libplait_mocks.so ${CMAKE_CURRENT_BINARY_DIR}/${name} SYMBOLIC)
endforeach()

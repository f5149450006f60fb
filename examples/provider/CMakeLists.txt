# cmake -S . -B build -DCMAKE_PREFIX_PATH="/where/plait/is/installed;/where/onnxruntime/is"
cmake_minimum_required(VERSION 3.20)
project(embed LANGUAGES CXX)

find_package(plait REQUIRED)
find_package(onnxruntime REQUIRED)
find_path(ONNXRUNTIME_HEADERS onnxruntime_cxx_api.h REQUIRED
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)

add_executable(embed embed.cpp)
target_compile_features(embed PRIVATE cxx_std_20)
target_include_directories(embed PRIVATE ${ONNXRUNTIME_HEADERS})
target_link_libraries(embed PRIVATE onnxruntime::onnxruntime)
# conda-forge's ONNX Runtime needs the C++ library that lies beside it.
target_link_directories(embed PRIVATE $<TARGET_FILE_DIR:onnxruntime::onnxruntime>)
# The program does not link plait. ONNX Runtime loads it.
target_compile_definitions(embed PRIVATE PLAIT_PROVIDER="$<TARGET_FILE:plait::provider>")

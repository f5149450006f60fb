# cmake -S . -B build -DMODEL=/path/to/minilm.onnx -DCMAKE_PREFIX_PATH=/where/plait/is/installed
cmake_minimum_required(VERSION 3.20)
project(embed LANGUAGES C)

find_package(plait REQUIRED)
plait_add_model(encoder ${MODEL})

add_executable(embed embed.c)
target_link_libraries(embed PRIVATE encoder)

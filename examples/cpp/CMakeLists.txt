# cmake -S . -B build -DCMAKE_PREFIX_PATH=/where/plait/is/installed
cmake_minimum_required(VERSION 3.20)
project(norms LANGUAGES CXX)

find_package(plait REQUIRED)

add_executable(norms norms.cpp)
target_link_libraries(norms PRIVATE plait::plait)

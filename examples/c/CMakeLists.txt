# cmake -B build -DCMAKE_C_COMPILER=clang-22 "-DCMAKE_C_COMPILER_LAUNCHER=lanefit;cc"
cmake_minimum_required(VERSION 3.16)
project(buckets C)
add_compile_options(-O2 -march=native)
add_executable(main main.c buckets.c)

#!/bin/sh
# MLIR lowers the vector dialect to LLVM IR, and lanefit makes the object for this machine.
set -eu
here=$(dirname "$0")
mlir-opt-22 "$here/buckets.mlir" --convert-vector-to-llvm --convert-to-llvm |
  mlir-translate-22 --mlir-to-llvmir | lanefit compile - -o buckets.o
${CC:-cc} "$here/../c/main.c" buckets.o -o main
./main

#!/bin/sh
# Zig optimizes to IR, and lanefit makes the object. With the wheel: ZIG="python -m ziglang"
set -eu
here=$(dirname "$0")
${ZIG:-zig} build-obj "$here/buckets.zig" -OReleaseFast -fPIC -fno-emit-bin -femit-llvm-bc=buckets.bc
lanefit compile buckets.bc -o buckets.o
${CC:-cc} "$here/../c/main.c" buckets.o -o main
./main

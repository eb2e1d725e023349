#!/bin/sh
# rustc optimizes the kernels' crate to IR, and lanefit makes the object.
set -eu
here=$(dirname "$0")
export RUSTC_BOOTSTRAP=1  # Simd is not stable yet; a nightly rustc does without this
rustc "$here/buckets.rs" --edition 2021 --crate-type lib -O -C target-cpu=native \
  -C codegen-units=1 --emit=llvm-bc
lanefit compile buckets.bc -o buckets.o
rustc "$here/main.rs" --edition 2021 -C link-arg=buckets.o
./main

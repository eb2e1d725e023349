"""Random C programs, built by `lanefit cc` for named CPUs and checked against `clang -O0`."""

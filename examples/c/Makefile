# make CC="lanefit cc clang-22" && ./main
CFLAGS = -O2 -march=native

main: main.o buckets.o

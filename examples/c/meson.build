# CC="lanefit cc clang" meson setup build && meson compile -C build
project('buckets', 'c', default_options: ['buildtype=release'])
executable('main', 'main.c', 'buckets.c', c_args: '-march=native')

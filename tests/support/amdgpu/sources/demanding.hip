// HIP kernels that ask something special of a register allocator. -DK_name chooses one.
#define ID __builtin_amdgcn_workitem_id_x()
#define KERNEL(type) \
  extern "C" __attribute__((global)) void k(type *__restrict o, const type *__restrict x, int n)
#define CALLED __attribute__((device, noinline))
using uint = unsigned;

#if K_recursion  // Each work-item has its own depth.
CALLED uint tree(uint depth, uint seed) {
  if (depth < 2) return seed + depth;
  return tree(depth - 1, seed * 3) * tree(depth - 2, seed + 1) - seed;
}
KERNEL(uint) { o[ID] = tree(x[ID] % 5, x[ID]); }
#endif

#if K_tail_call
CALLED uint last(uint a, uint b) { return a * 5 - b; }
CALLED uint first(uint a, uint b) { return last(b + 1, a); }
KERNEL(uint) { o[ID] = first(x[ID], n); }
#endif

#if K_function_pointer  // The work-items of a wave call different functions.
CALLED uint doubled(uint a) { return a * 2; }
CALLED uint squared(uint a) { return a * a; }
KERNEL(uint) {
  uint (*volatile chosen)(uint) = x[ID] & 1 ? doubled : squared;
  o[ID] = chosen(x[ID]) + x[ID];
}
#endif

#if K_large_frame  // The callee's locals lie beyond the reach of an immediate offset.
CALLED uint other(uint a) { return a + 1; }
CALLED uint lookup(uint a) {
  volatile uint near[1100], far[8];
  for (int j = 0; j < 8; j++) near[j * 150] = a + j, far[j] = a * j;
  return near[other(a) % 8 * 150] + far[a >> 29];
}
KERNEL(uint) { o[ID] = lookup(x[ID]); }
#endif

#if K_shuffle_sum  // Over 32 lanes.
KERNEL(uint) {
  uint v = x[ID];
  for (int by = 16; by; by /= 2) v += __builtin_amdgcn_ds_bpermute((ID ^ by) * 4, v);
  o[ID] = v;
}
#endif

#if K_sleeping_lane  // The lane that is read does not take the branch.
KERNEL(uint) {
  uint v = x[ID];
  if (ID % 32) v = v * 7 + __builtin_amdgcn_readlane(v, 0);
  o[ID] = v;
}
#endif

#if K_ballot
KERNEL(uint) { o[ID] = __builtin_popcountll(__builtin_amdgcn_ballot_w64(x[ID] & 1)); }
#endif

#if K_compare_exchange  // The work-items take turns.
KERNEL(uint) {
  uint old = 1;
  while (!__atomic_compare_exchange_n(o, &old, old * (x[ID] | 1) + (x[ID] | 1) - 1, true,
                                      __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
  }
}
#endif

#if K_escape_time
KERNEL(double) {
  double re = 0, im = 0;
  int steps = 0;
  for (; steps < 12 && re * re + im * im < 4; steps++) {
    double next = re * re - im * im + x[ID * 2];
    im = 2 * re * im + x[ID * 2 + 1];
    re = next;
  }
  o[ID] = steps;
}
#endif

#if K_insertion_sort  // The callee follows the kernel, and indexes its private array.
template <int size> CALLED void sort(uint (&items)[size]) {
  for (int i = 1; i < size; i++) {
    uint item = items[i];
    int j = i;
    for (; j && items[j - 1] > item; j--) items[j] = items[j - 1];
    items[j] = item;
  }
}
KERNEL(uint) {
  uint items[6];
  for (int j = 0; j < 6; j++) items[j] = x[ID * 6 + j];
  sort(items);
  for (int j = 0; j < 6; j++) o[ID * 6 + j] = items[j];
}
#endif

// OpenCL C kernels that ask something special of a register allocator. -DK_name chooses one.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define ID __builtin_amdgcn_workitem_id_x()
#define KERNEL(type) kernel void k(global type *restrict o, global const type *restrict x, int n)
#define CALLED __attribute__((noinline))
#define UNROLLED _Pragma("unroll")
#define BARRIER                                                                        \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))

#if K_across_calls  // Vectors and uniforms outlive a call that only some work-items make.
CALLED uint mix(uint a, uint b) { return (a ^ b) * 2654435761u + (a >> 7); }
KERNEL(uint) {
  uint v[40];
  UNROLLED for (int j = 0; j < 40; j++) v[j] = x[ID * 40 + j];
  for (int i = 0; i < n; i++) {
    if (v[0] & 1) v[1] = mix(v[1], v[2]);
    UNROLLED for (int j = 0; j < 40; j++) v[j] += v[(j + 1) % 40] ^ x[j];
  }
  UNROLLED for (int j = 0; j < 40; j++) o[ID * 40 + j] = v[j];
}
#endif

#if K_stack_arguments  // More arguments than there are registers for.
CALLED uint16 blend(uint16 a, uint16 b, uint16 c) { return a * b + c; }
CALLED uint16 twice(uint16 a, uint16 b, uint16 c) { return blend(c, a, b) ^ blend(b, c, a); }
KERNEL(uint16) { o[ID] = twice(x[ID], x[ID + 1], x[ID + 2]); }
#endif

#if K_spilling_callee  // It has a frame, and more values than registers.
CALLED void churn(global uint *o, global const uint *x, int n) {
  uint v[140];
  volatile uint table[8];
  UNROLLED for (int j = 0; j < 8; j++) table[j] = x[j];
  UNROLLED for (int j = 0; j < 140; j++) v[j] = x[j];
  for (int i = 0; i < n; i++) {
    uint step = table[v[0] & 7];
    UNROLLED for (int j = 0; j < 140; j++) v[j] = v[j] * step + v[(j + 1) % 140];
  }
  UNROLLED for (int j = 0; j < 140; j++) o[j] = v[j];
}
KERNEL(uint) { churn(o + ID * 140, x + ID * 140, n); }
#endif

#if K_compaction  // The result of an atomic is used.
KERNEL(uint) {
  if (x[ID] & 1) o[1 + ID] = __atomic_fetch_add(o, x[ID] >> 28, __ATOMIC_RELAXED);
}
#endif

#if K_histogram
KERNEL(uint) {
  local uint bins[16];
  if (ID < 16) bins[ID] = 0;
  BARRIER;
  for (int i = 0; i < n; i++) __atomic_fetch_add(&bins[x[ID * n + i] & 15], 1, __ATOMIC_RELAXED);
  BARRIER;
  if (ID < 16) o[ID] = bins[ID];
}
#endif

#if K_row_scan  // DPP shifts within rows of 16 lanes.
#define SHIFTED(v, by) __builtin_amdgcn_update_dpp(0u, v, 0x110 + by, 15, 15, false)
KERNEL(uint) {
  uint v = x[ID];
  v += SHIFTED(v, 1);
  v += SHIFTED(v, 2);
  v += SHIFTED(v, 4);
  o[ID] = v + SHIFTED(v, 8);
}
#endif

#if K_whole_wave  // The same scan, with all lanes on, in a branch that some lanes skip.
uint or_else(uint active, uint inactive) __asm("llvm.amdgcn.set.inactive.i32");
uint whole_wave(uint) __asm("llvm.amdgcn.strict.wwm.i32");
#define SHIFTED(v, by) __builtin_amdgcn_update_dpp(0u, v, 0x110 + by, 15, 15, false)
CALLED uint scan(uint own) {
  uint v = or_else(own, 0);
  v += SHIFTED(v, 1);
  v += SHIFTED(v, 2);
  v += SHIFTED(v, 4);
  return whole_wave(v + SHIFTED(v, 8));
}
KERNEL(uint) {
  uint own = x[ID], result = own * 3;
  if (own & 1) {
    uint v = or_else(own, 0);
    result = whole_wave(v + SHIFTED(v, 1)) ^ scan(own);
  }
  o[ID] = result;
}
#endif

#if K_halves
KERNEL(half) {
  half a = x[ID * 4], b = x[ID * 4 + 1], c = x[ID * 4 + 3];
  for (int i = 0; i < n; i++) {
    half sum = a + b;
    a = b * c;
    b = sum < c ? sum : c - a;
  }
  o[ID * 2] = a;
  o[ID * 2 + 1] = b;
}
#endif

#if K_shorts
CALLED ushort step(ushort a, ushort b) { return a * b + (a >> 3); }
KERNEL(ushort) {
  ushort a = x[ID * 3], b = x[ID * 3 + 2];
  for (int i = 0; i < n; i++) a = step(a, b), b ^= a;
  o[ID] = a + b;
}
#endif

#if K_matrix_tiles  // Two tiles of 16 accumulators, of which one is scaled between the products.
KERNEL(float) {
  float16 c = 0, d = 1;
  for (int i = 0; i < n; i++) {
    float a = x[i * 128 + ID], b = x[i * 128 + 64 + ID];
    c = __builtin_amdgcn_mfma_f32_32x32x2f32(a, b, c, 0, 0, 0);
    d = __builtin_amdgcn_mfma_f32_32x32x2f32(b, a, d * 0.5f, 0, 0, 0);
  }
  ((global float16 *)o)[ID] = c + d;
}
#endif

#if K_wave_matrix
KERNEL(half) {
  float8 c = 0;
  for (int i = 0; i < n; i++) {
    global const half *a = x + i * 512 + ID % 16 * 16, *b = a + 256;
#ifdef __GFX12__
    c = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(((global const half8 *)a)[ID / 16],
                                                         ((global const half8 *)b)[ID / 16], c);
#else
    c = __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(*(global const half16 *)a,
                                                   *(global const half16 *)b, c);
#endif
  }
#ifdef __GFX12__
  UNROLLED for (int j = 0; j < 8; j++) o[(ID / 16 * 8 + j) * 16 + ID % 16] = c[j];
#else
  UNROLLED for (int j = 0; j < 8; j++) o[(j * 2 + ID / 16) * 16 + ID % 16] = c[j];
#endif
}
#endif

#if K_transpose
KERNEL(uint) {
  local uint tile[8][9];
  tile[ID / 8][ID % 8] = x[ID];
  BARRIER;
  o[ID] = tile[ID % 8][ID / 8];
}
#endif

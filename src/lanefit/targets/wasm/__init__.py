"""WebAssembly SIMD."""

"""x86, from SSE2 to AVX-512."""

"""32-bit Arm with NEON."""

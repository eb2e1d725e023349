"""AArch64 with SVE registers of a known length, over 128 bits."""

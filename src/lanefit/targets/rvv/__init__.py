"""RISC-V with the vector extension."""

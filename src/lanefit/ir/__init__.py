"""A model of LLVM IR, its reader and writer, and a builder whose values have operators."""

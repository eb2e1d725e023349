"""From fitted IR to machine code: settings for LLVM, ABI thunks, objects and the JIT."""

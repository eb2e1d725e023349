"""All that meets LLVM: the worker process, machines, calling conventions, objects and the JIT."""

"""LLVM itself, through llvmlite, in a worker process that is allowed to die."""

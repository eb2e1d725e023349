"""A register allocator that spills a dword at a time."""

"""Scalar loops for the widener, run beside their own `-O0` build against unmapped pages."""

"""Targets as data: registers, legal shapes, native operations and costs."""

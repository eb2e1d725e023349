"""Hexagon HVX."""

"""POWER with VSX."""

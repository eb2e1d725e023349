"""Targets that a TOML file describes."""

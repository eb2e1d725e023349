"""Targets that take only vectors of some lengths."""

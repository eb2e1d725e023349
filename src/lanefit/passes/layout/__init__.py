"""Gives each vector value a layout: which lanes lie in which piece, or a home on the stack."""

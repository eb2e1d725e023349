"""Allocates one register file, a dword at a time. Nothing here knows MIR or an instruction.

A program is a graph of *segments*, stretches of code in which the set of active lanes does not
change. Inside a segment values move freely. All edges that meet at a segment's end or start form a
*boundary*, where each value has one place. Lanes are switched off and on again at the same
boundary, so they find their values where they left them.
"""

"""The matrix instructions. Operands are arrays of dwords by register and lane; exec is ignored."""

import re

import numpy as np


def _floats(rows):
    return rows.astype(np.uint32).view(np.float32).astype(np.float64)


def _halves(rows):
    """By lane."""
    return np.ascontiguousarray(rows.T.astype("<u4")).view("<f2").astype(np.float64)


def multiply(name, a, b, c):
    register, lane = np.indices(c.shape)
    if shape := re.fullmatch(r"mfma_f32_(16|32)x\1x(?:4|2)_?f32", name):
        size = int(shape[1])
        product = _floats(a).reshape(-1, size).T @ _floats(b).reshape(-1, size)
        # A lane has four consecutive rows of one column, then four more after the other lanes'.
        row = register % 4 + 4 * (lane // size) + register // 4 * 4 * (64 // size)
    else:
        size, (x, y) = {"wmma_f32_16x16x16_f16": 16}[name], map(_halves, (a, b))
        if len(a) == 4:  # RDNA 4: each half of the wave has half of the terms, and of the rows
            product, row = x[:16] @ y[:16].T + x[16:] @ y[16:].T, register + lane // 16 * 8
        else:  # RDNA 3: both halves have all the terms
            product, row = x[:16] @ y[:16].T, register * 2 + lane // 16
    return (product[row, lane % size] + _floats(c)).astype(np.float32).view(np.uint32)

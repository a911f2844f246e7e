"""3×3 convolutions and their gradients, on planes that lie flat in a line.

A zero follows each row, and there is a margin of zeros at both ends. A neighbour is then a fixed
offset away, and a convolution needs no checks of bounds.
"""

from typing import NamedTuple

import numpy as np

from agents.layers.lanes import WIDTH, Lanes, any_nonzero, load, multiply_add, spread, store
from gridnav_env.jit import divide, inline

Patch = tuple[Lanes, ...]
Stretch = tuple[int, int]
"""From where to where in a line, in multiples of ``WIDTH``."""


class Line(NamedTuple):
    """The geometry of a flat plane. Its cells lie from ``first`` to ``last``."""

    stride: int
    first: int
    last: int
    length: int


@inline
def _round_up(cells: int) -> int:
    return (cells + WIDTH - 1) & -WIDTH


@inline
def line_for(rows: int, cols: int) -> Line:
    """A margin holds a row and a cell, which is as far as a neighbour can be."""
    margin, body = _round_up(cols + 2), _round_up(rows * (cols + 1))
    return Line(cols + 1, margin, margin + body, body + 2 * margin)


@inline
def position(line: Line, cell: int) -> int:
    """Where a flat index into (H, W) lies."""
    return line.first + cell + divide(cell, line.stride - 1)[0]


@inline
def around(line: Line, cells: tuple[int, int], steps: int) -> Stretch:
    """A stretch that holds every cell within so many steps of some part of the line."""
    (first, last), reach = cells, steps * (line.stride + 1)
    return max(line.first, (first - reach) & -WIDTH), min(line.last, _round_up(last + reach))


@inline
def clear(planes: np.ndarray, stretch: Stretch) -> None:
    """Sets a stretch of some planes to 0."""
    for at in range(stretch[0], stretch[1], WIDTH):
        for plane in range(len(planes)):
            store(planes[plane], at, spread(0))


@inline
def patch_at(plane: np.ndarray, at: int, stride: int) -> Patch:
    """The 3×3 neighbourhoods of sixteen cells."""
    up, down = at - stride, at + stride
    return (
        load(plane, up - 1), load(plane, up), load(plane, up + 1),
        load(plane, at - 1), load(plane, at), load(plane, at + 1),
        load(plane, down - 1), load(plane, down), load(plane, down + 1),
    )  # fmt: skip


@inline
def dot(patch: Patch, weights: np.ndarray, total: Lanes) -> Lanes:
    """``total`` and the sum of the patch's nine cells, each times its weight."""
    for tap in range(9):
        total = multiply_add(patch[tap], weights[tap], total)
    return total


@inline
def _scale_add(weights: np.ndarray, by: Lanes, sums: Patch) -> Patch:
    return (
        multiply_add(weights[0], by, sums[0]), multiply_add(weights[1], by, sums[1]),
        multiply_add(weights[2], by, sums[2]), multiply_add(weights[3], by, sums[3]),
        multiply_add(weights[4], by, sums[4]), multiply_add(weights[5], by, sums[5]),
        multiply_add(weights[6], by, sums[6]), multiply_add(weights[7], by, sums[7]),
        multiply_add(weights[8], by, sums[8]),
    )  # fmt: skip


@inline
def convolve(
    line: Line,
    stretch: Stretch,
    planes: np.ndarray,
    weights: np.ndarray,
    addend: np.ndarray,
    q: np.ndarray,
) -> None:
    """q (C, L) = addend + conv(planes), for weights (C, planes or more, 9)."""
    for plane in range(len(planes)):
        so_far = q if plane else addend
        for at in range(stretch[0], stretch[1], WIDTH):
            patch = patch_at(planes[plane], at, line.stride)
            for channel in range(len(q)):
                total = dot(patch, weights[channel, plane], load(so_far[channel], at))
                store(q[channel], at, total)


@inline
def convolve_backward(
    line: Line,
    stretch: Stretch,
    planes: np.ndarray,
    weights: np.ndarray,
    d_q: np.ndarray,
    results: tuple[np.ndarray, np.ndarray],
    room: tuple[np.ndarray, np.ndarray],
) -> None:
    """The gradients of ``convolve``, from those of Q along a stretch.

    It writes the planes' to one step around the stretch, and adds to the weights' lane by lane,
    (C, planes, 9 × WIDTH). It needs room for nine planes of zeros, and for C indices.
    """
    (d_planes, d_weights), (d_taps, active), zero = results, room, spread(0)
    first, last = around(line, stretch, 1)
    for plane in range(len(planes)):
        for at in range(stretch[0], stretch[1], WIDTH):
            patch = patch_at(planes[plane], at, line.stride)
            d_patch: Patch = (zero, zero, zero, zero, zero, zero, zero, zero, zero)
            # Neighbouring cells choose alike, so most channels have no gradient here.
            count = 0
            for channel in range(len(d_q)):
                active[count] = channel
                count += any_nonzero(load(d_q[channel], at))
            for channel in active[:count]:
                share, sums = load(d_q[channel], at), d_weights[channel, plane]
                d_patch = _scale_add(weights[channel, plane], share, d_patch)
                for tap in range(9):
                    total = multiply_add(share, patch[tap], load(sums, tap * WIDTH))
                    store(sums, tap * WIDTH, total)
            for tap in range(9):
                store(d_taps[tap], at, d_patch[tap])
        for at in range(first, last, WIDTH):
            total = zero
            for tap in range(9):
                offset = (tap // 3 - 1) * line.stride + tap % 3 - 1
                total = multiply_add(load(d_taps[tap], at - offset), 1, total)
            store(d_planes[plane], at, total)
    clear(d_taps, stretch)

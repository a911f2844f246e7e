"""The CPU kernel of ``ValueIteration``: all K steps of a map in one pass, inside the cache.

A plane lies flat in a line, with a zero after each row and a margin of zeros at both ends. A
neighbour is then a fixed offset away, and a convolution needs no checks of bounds. The backward
pass runs the steps again rather than store them for the whole batch.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from agents.layers.lanes import (
    WIDTH,
    Lanes,
    aligned_zeros,
    any_nonzero,
    if_equal,
    if_greater,
    load,
    multiply_add,
    spread,
    store,
)
from gridnav_env.jit import inline, kernel, parallel

Arrays = tuple[np.ndarray, ...]
Patch = tuple[Lanes, ...]
_NEGLIGIBLE = 1e-24  # Smaller gradients would soon be denormal, which is slow on many processors.


class Line(NamedTuple):
    """The geometry of a flat plane."""

    stride: int
    first: int
    last: int
    inside: np.ndarray  # 1 at the grid's cells, 0 at the padding.


@kernel
def _line(rows: int, cols: int) -> Line:
    stride = cols + 1
    margin, body = -(-(stride + 1) // WIDTH) * WIDTH, -(-rows * stride // WIDTH) * WIDTH
    inside = aligned_zeros(1, body + 2 * margin)[0]
    for row in range(rows):
        inside[margin + row * stride : margin + row * stride + cols] = 1
    return Line(stride, margin, margin + body, inside)


@inline
def _position(line: Line, cell: int) -> int:
    return line.first + cell + cell // (line.stride - 1)


@inline
def _patch(plane: np.ndarray, at: int, stride: int) -> Patch:
    """The 3×3 neighbourhoods of sixteen cells."""
    up, down = at - stride, at + stride
    return (
        load(plane, up - 1), load(plane, up), load(plane, up + 1),
        load(plane, at - 1), load(plane, at), load(plane, at + 1),
        load(plane, down - 1), load(plane, down), load(plane, down + 1),
    )  # fmt: skip


@inline
def _dot(patch: Patch, weights: np.ndarray, total: Lanes) -> Lanes:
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
def _convolve(line: Line, plane: np.ndarray, weights: np.ndarray, q: np.ndarray) -> None:
    """q += conv(plane)."""
    for at in range(line.first, line.last, WIDTH):
        patch = _patch(plane, at, line.stride)
        for channel in range(len(weights)):
            store(q[channel], at, _dot(patch, weights[channel], load(q[channel], at)))


@inline
def _convolve_backward(
    line: Line, plane: np.ndarray, weights: np.ndarray, d_q: np.ndarray, results: Arrays
) -> None:
    """The gradients of ``_convolve``: writes the plane's, and adds the weights' lane by lane."""
    (d_plane, d_weights, d_taps, active), zero = results, spread(0)
    for at in range(line.first, line.last, WIDTH):
        patch = _patch(plane, at, line.stride)
        d_patch: Patch = (zero, zero, zero, zero, zero, zero, zero, zero, zero)
        # Neighbouring cells choose alike, so most channels have no gradient here.
        count = 0
        for channel in range(len(weights)):
            active[count] = channel
            count += any_nonzero(load(d_q[channel], at))
        for channel in active[:count]:
            share = load(d_q[channel], at)
            d_patch = _scale_add(weights[channel], share, d_patch)
            for tap in range(9):
                slot = (channel * 9 + tap) * WIDTH
                store(d_weights, slot, multiply_add(share, patch[tap], load(d_weights, slot)))
        for tap in range(9):
            store(d_taps[tap], at, d_patch[tap])
    for at in range(line.first, line.last, WIDTH):
        total = zero
        for tap in range(9):
            offset = (tap // 3 - 1) * line.stride + tap % 3 - 1
            total = multiply_add(load(d_taps[tap], at - offset), 1, total)
        store(d_plane, at, total)


@inline
def _iterate(line: Line, reward: np.ndarray, weights: np.ndarray, steps: int, work: Arrays) -> None:
    """Runs one map. Step k's V and arg-max go to row k of their arrays, modulo the rows there."""
    planes, immediate, values, choices = work
    immediate[:] = 0
    values[0] = 0
    for channel in range(len(planes)):
        for row, col in np.ndindex(*reward.shape[:2]):
            planes[channel, line.first + row * line.stride + col] = reward[row, col, channel]
        _convolve(line, planes[channel], weights[channel], immediate)
    for step in range(1, steps + 1):
        before, after = values[(step - 1) % len(values)], values[step % len(values)]
        chosen = choices[step % len(choices)]
        for at in range(line.first, line.last, WIDTH):
            patch, best, choice = _patch(before, at, line.stride), spread(-np.inf), spread(0)
            for channel in range(len(immediate)):
                q = _dot(patch, weights[-1, channel], load(immediate[channel], at))
                choice = if_greater(q, best, channel, choice)
                best = if_greater(q, best, q, best)
            store(after, at, if_greater(load(line.inside, at), 0, best, 0))
            store(chosen, at, choice)


@kernel
def _workspace(line: Line, weights: np.ndarray, history: int) -> Arrays:
    length = len(line.inside)
    return (
        aligned_zeros(len(weights) - 1, length),
        aligned_zeros(weights.shape[1], length),
        aligned_zeros(history, length),
        aligned_zeros(history, length),
    )


@kernel
def forward(
    inputs: Arrays, steps: int, reading: Arrays, q: np.ndarray, first: int, last: int
) -> None:
    """Writes Q (N, C) for the cells of maps ``first`` to ``last``."""
    (reward, weights), (cells, order, bounds) = inputs, reading
    _, rows, cols, _ = reward.shape
    line = _line(rows, cols)
    work = _workspace(line, weights, 2)
    _, immediate, values, _ = work
    for index in range(first, last):
        _iterate(line, reward[index], weights, steps, work)
        _convolve(line, values[steps % 2], weights[-1], immediate)
        for number in order[bounds[index] : bounds[index + 1]]:
            at = _position(line, cells[number] - index * rows * cols)
            for channel in range(len(immediate)):
                q[number, channel] = immediate[channel, at]


@inline
def _max_backward(
    line: Line, chosen: np.ndarray, d_value: np.ndarray, d_q: np.ndarray, d_immediate: np.ndarray
) -> None:
    """Moves V's gradient to the channels that won."""
    for at in range(line.first, line.last, WIDTH):
        share, choice = load(d_value, at), load(chosen, at)
        size = if_greater(share, 0, share, multiply_add(share, -1, 0))
        share = if_greater(_NEGLIGIBLE, size, 0, if_greater(load(line.inside, at), 0, share, 0))
        for channel in range(len(d_q)):
            won = if_equal(choice, channel, share, 0)
            store(d_q[channel], at, won)
            store(d_immediate[channel], at, multiply_add(won, 1, load(d_immediate[channel], at)))


@kernel
def backward(
    inputs: Arrays,
    steps: int,
    reading: Arrays,
    gradient: np.ndarray,
    results: Arrays,
    first: int,
    last: int,
) -> None:
    """Writes the gradients of the reward (B, H, W, R) and of the weights (B, R + 1, C, 9)."""
    (reward, weights), (cells, order, bounds), (d_reward, d_weights) = inputs, reading, results
    _, rows, cols, _ = reward.shape
    line, channels = _line(rows, cols), weights.shape[1]
    work = _workspace(line, weights, steps + 1)
    planes, _, values, choices = work
    d_taps, active = aligned_zeros(9, len(line.inside)), np.empty(channels, np.uint32)
    d_lanes = aligned_zeros(len(weights), channels * 9 * WIDTH)
    d_q, d_immediate = (aligned_zeros(channels, len(line.inside)), work[1])
    d_plane = aligned_zeros(1, len(line.inside))[0]
    for index in range(first, last):
        _iterate(line, reward[index], weights, steps, work)
        d_lanes[:] = d_q[:] = d_immediate[:] = 0
        for number in order[bounds[index] : bounds[index + 1]]:
            at = _position(line, cells[number] - index * rows * cols)
            for channel in range(channels):
                d_q[channel, at] += gradient[number, channel]
                d_immediate[channel, at] = d_q[channel, at]
        for step in range(steps, 0, -1):
            sums = d_plane, d_lanes[-1], d_taps, active
            _convolve_backward(line, values[step], weights[-1], d_q, sums)
            _max_backward(line, choices[step], d_plane, d_q, d_immediate)
        for channel in range(len(planes)):
            sums = d_plane, d_lanes[channel], d_taps, active
            _convolve_backward(line, planes[channel], weights[channel], d_immediate, sums)
            for row, col in np.ndindex(rows, cols):
                d_reward[index, row, col, channel] = d_plane[line.first + row * line.stride + col]
        for source, channel, tap in np.ndindex(*weights.shape):
            at, total = (channel * 9 + tap) * WIDTH, np.float32(0)
            for lane in range(WIDTH):
                total += d_lanes[source, np.uint64(at + lane)]
            d_weights[index, source, channel, tap] = total


@parallel
def forward_in_parts(
    inputs: Arrays, steps: int, reading: Arrays, q: np.ndarray, edges: np.ndarray
) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(inputs, steps, reading, q, edges[part], edges[part + 1])


@parallel
def backward_in_parts(
    inputs: Arrays,
    steps: int,
    reading: Arrays,
    gradient: np.ndarray,
    results: Arrays,
    edges: np.ndarray,
) -> None:
    """``backward``, likewise."""
    for part in prange(len(edges) - 1):
        backward(inputs, steps, reading, gradient, results, edges[part], edges[part + 1])

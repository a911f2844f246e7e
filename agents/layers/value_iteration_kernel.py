"""The CPU kernel of value iteration: all K steps of a map in one pass, inside the cache.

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
def _convolve(
    line: Line, plane: np.ndarray, weights: np.ndarray, addend: np.ndarray, q: np.ndarray
) -> None:
    """q = addend + conv(plane)."""
    for at in range(line.first, line.last, WIDTH):
        patch = _patch(plane, at, line.stride)
        for channel in range(len(weights)):
            store(q[channel], at, _dot(patch, weights[channel], load(addend[channel], at)))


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


class Work(NamedTuple):
    """The flat planes of one map. Step k's V and arg-max go to row k, modulo the rows there."""

    rewards: np.ndarray  # (R, L)
    immediate: np.ndarray  # conv(R), (O × C, L)
    partial: np.ndarray  # That and the convolutions of all but the last pose's V.
    values: np.ndarray  # (steps, O, L)
    choices: np.ndarray


@kernel
def _workspace(line: Line, reward: np.ndarray, weights: np.ndarray, history: int) -> Work:
    length, rewards = len(line.inside), reward.shape[1]
    poses, immediate = len(weights) - rewards, aligned_zeros(weights.shape[1], length)
    return Work(
        aligned_zeros(rewards, length),
        immediate,
        immediate if poses == 1 else aligned_zeros(len(immediate), length),
        aligned_zeros(history * poses, length).reshape(history, poses, length),
        aligned_zeros(history * poses, length).reshape(history, poses, length),
    )


@inline
def _flatten(line: Line, planes: np.ndarray, flat: np.ndarray) -> None:
    for plane, row in np.ndindex(*planes.shape[:2]):
        source, target = planes[plane, row], flat[plane, line.first + row * line.stride :]
        for col in range(len(source)):
            target[col] = source[col]


@inline
def _unflatten(line: Line, flat: np.ndarray, plane: np.ndarray) -> None:
    for row in range(len(plane)):
        source, target = flat[line.first + row * line.stride :], plane[row]
        for col in range(len(target)):
            target[col] = source[col]


@inline
def _iterate(line: Line, reward: np.ndarray, weights: np.ndarray, steps: int, work: Work) -> None:
    """Runs one map, from the V in row 0."""
    rewards, immediate, partial, values, choices = work
    poses, channels = values.shape[1], len(immediate) // values.shape[1]
    immediate[:] = 0
    _flatten(line, reward, rewards)
    for plane in range(len(rewards)):
        _convolve(line, rewards[plane], weights[plane], immediate, immediate)
    for step in range(1, steps + 1):
        before = values[(step - 1) % len(values)]
        for pose in range(poses - 1):
            addend = partial if pose else immediate
            _convolve(line, before[pose], weights[len(rewards) + pose], addend, partial)
        # The last convolution and the maximum are made together, so that Q is never stored.
        for pose in range(poses):
            after, chosen = values[step % len(values), pose], choices[step % len(values), pose]
            own = slice(pose * channels, (pose + 1) * channels)
            _maximise(line, before[-1], weights[-1][own], partial[own], after, chosen)


@inline
def _maximise(
    line: Line,
    plane: np.ndarray,
    weights: np.ndarray,
    addend: np.ndarray,
    value: np.ndarray,
    chosen: np.ndarray,
) -> None:
    """Writes the maximum over the channels of addend + conv(plane), and its channel."""
    for at in range(line.first, line.last, WIDTH):
        patch, best, choice = _patch(plane, at, line.stride), spread(-np.inf), spread(0)
        for channel in range(len(weights)):
            q = _dot(patch, weights[channel], load(addend[channel], at))
            choice = if_greater(q, best, channel, choice)
            best = if_greater(q, best, q, best)
        store(value, at, if_greater(load(line.inside, at), 0, best, 0))
        store(chosen, at, choice)


@kernel
def forward(
    inputs: Arrays, steps: int, carried: np.ndarray, q: np.ndarray, first: int, last: int
) -> None:
    """Runs maps ``first`` to ``last``, and writes Q (N, C) for their states, unless it is empty.

    V begins as ``carried`` (B, O, H, W) and is left there. If that is empty, V begins at 0.
    """
    reward, weights, states, order, bounds = inputs
    _, rewards, rows, cols = reward.shape
    poses, area, line = len(weights) - rewards, rows * cols, _line(rows, cols)
    work = _workspace(line, reward, weights, 2)
    for index in range(first, last):
        work.values[0] = 0
        if len(carried):
            _flatten(line, carried[index], work.values[0])
        _iterate(line, reward[index], weights, steps, work)
        for pose, value in enumerate(work.values[steps % 2]):
            if len(carried):
                _unflatten(line, value, carried[index, pose])
            _convolve(line, value, weights[rewards + pose], work.immediate, work.immediate)
        for number in order[bounds[index] : bounds[index + 1] if len(q) else 0]:
            pose, cell = divmod(states[number] - index * poses * area, area)
            at = _position(line, cell)
            for channel in range(q.shape[1]):
                q[number, channel] = work.immediate[pose * q.shape[1] + channel, at]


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
    inputs: Arrays, steps: int, gradient: np.ndarray, results: Arrays, first: int, last: int
) -> None:
    """Writes the gradients of the reward (B, R, H, W) and of the weights (B, R + O, O × C, 9)."""
    (reward, weights, states, order, bounds), (d_reward, d_weights) = inputs, results
    _, rewards, rows, cols = reward.shape
    poses, area, line = len(weights) - rewards, rows * cols, _line(rows, cols)
    work, length = _workspace(line, reward, weights, steps + 1), len(line.inside)
    channels, outputs = gradient.shape[1], weights.shape[1]
    d_taps, active = aligned_zeros(9, length), np.empty(outputs, np.uint32)
    d_lanes = aligned_zeros(len(weights), outputs * 9 * WIDTH)
    d_q, d_immediate = aligned_zeros(outputs, length), work.immediate
    d_planes = aligned_zeros(poses, length)
    for index in range(first, last):
        _iterate(line, reward[index], weights, steps, work)
        d_lanes[:] = d_q[:] = d_immediate[:] = 0
        for number in order[bounds[index] : bounds[index + 1]]:
            pose, cell = divmod(states[number] - index * poses * area, area)
            at = _position(line, cell)
            for channel in range(channels):
                d_q[pose * channels + channel, at] += gradient[number, channel]
                d_immediate[pose * channels + channel, at] += gradient[number, channel]
        for step in range(steps, 0, -1):
            for pose in range(poses):
                sums = d_planes[pose], d_lanes[rewards + pose], d_taps, active
                _convolve_backward(
                    line, work.values[step, pose], weights[rewards + pose], d_q, sums
                )
            for pose in range(poses):
                own, chosen = (
                    slice(pose * channels, (pose + 1) * channels),
                    work.choices[step, pose],
                )
                _max_backward(line, chosen, d_planes[pose], d_q[own], d_immediate[own])
        for plane in range(rewards):
            sums = d_planes[0], d_lanes[plane], d_taps, active
            _convolve_backward(line, work.rewards[plane], weights[plane], d_immediate, sums)
            _unflatten(line, d_planes[0], d_reward[index, plane])
        for source, channel, tap in np.ndindex(*weights.shape):
            at, total = (channel * 9 + tap) * WIDTH, np.float32(0)
            for lane in range(WIDTH):
                total += d_lanes[source, np.uint64(at + lane)]
            d_weights[index, source, channel, tap] = total


@parallel
def forward_in_parts(
    inputs: Arrays, steps: int, carried: np.ndarray, q: np.ndarray, edges: np.ndarray
) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(inputs, steps, carried, q, edges[part], edges[part + 1])


@parallel
def backward_in_parts(
    inputs: Arrays, steps: int, gradient: np.ndarray, results: Arrays, edges: np.ndarray
) -> None:
    """``backward``, likewise."""
    for part in prange(len(edges) - 1):
        backward(inputs, steps, gradient, results, edges[part], edges[part + 1])

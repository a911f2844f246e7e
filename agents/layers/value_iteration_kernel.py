"""The CPU kernel of value iteration: all K steps of a map in one pass, inside the cache.

A plane lies flat in a line, with a zero after each row and a margin of zeros at both ends. A
neighbour is then a fixed offset away, and a convolution needs no checks of bounds.

In reinforcement learning a gradient starts at a cell or two and follows their routes, so the
backward pass works only on the stretch of the line that has one.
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
    lane_sum,
    load,
    multiply_add,
    spread,
    store,
)
from gridnav_env.jit import inline, kernel, parallel

Arrays = tuple[np.ndarray, ...]
Patch = tuple[Lanes, ...]
_NEGLIGIBLE = 1e-7
"""A gradient below this share of the largest given is lost in float32's rounding anyway."""
_DENORMAL = 1e-24  # Smaller ones would soon be denormal, which is slow on many processors.


class Line(NamedTuple):
    """The geometry of a flat plane, and the stretch of it from ``first`` to ``last``."""

    stride: int
    first: int
    last: int
    inside: np.ndarray  # 1 at the grid's cells, 0 at the padding.


@inline
def layout(rows: int, cols: int) -> tuple[int, int]:
    """The length of each margin of a flat plane, and of what lies between them."""
    return -(-(cols + 2) // WIDTH) * WIDTH, -(-rows * (cols + 1) // WIDTH) * WIDTH


@kernel
def _line(rows: int, cols: int) -> Line:
    stride, (margin, body) = cols + 1, layout(rows, cols)
    inside = aligned_zeros(1, body + 2 * margin)[0]
    for row in range(rows):
        inside[margin + row * stride : margin + row * stride + cols] = 1
    return Line(stride, margin, margin + body, inside)


@kernel
def _stretch(line: Line, first: int, last: int) -> Line:
    return Line(line.stride, max(line.first, first), min(line.last, last), line.inside)


@inline
def _clear(planes: np.ndarray, first: int, last: int) -> None:
    for at in range(first, last, WIDTH):
        for plane in range(len(planes)):
            store(planes[plane], at, spread(0))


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
    line: Line,
    around: Line,
    plane: np.ndarray,
    weights: np.ndarray,
    d_q: np.ndarray,
    results: Arrays,
) -> None:
    """The gradients of ``_convolve``, from those of Q along ``line``.

    It writes the plane's along ``around``, and adds the weights' lane by lane.
    """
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
    for at in range(around.first, around.last, WIDTH):
        total = zero
        for tap in range(9):
            offset = (tap // 3 - 1) * line.stride + tap % 3 - 1
            total = multiply_add(load(d_taps[tap], at - offset), 1, total)
        store(d_plane, at, total)
    _clear(d_taps, line.first, line.last)


class Work(NamedTuple):
    """The flat planes of one map."""

    rewards: np.ndarray  # (R, L)
    immediate: np.ndarray  # conv(R), (O × C, L)
    partial: np.ndarray  # That and the convolutions of all but the last pose's V.
    values: np.ndarray  # (steps, O, L). Step k's V goes to row k, modulo the rows there.


@kernel
def _workspace(line: Line, reward: np.ndarray, weights: np.ndarray, history: int) -> Work:
    length, rewards = len(line.inside), reward.shape[1]
    poses, immediate = len(weights) - rewards, aligned_zeros(weights.shape[1], length)
    return Work(
        aligned_zeros(rewards, length),
        immediate,
        immediate if poses == 1 else aligned_zeros(len(immediate), length),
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
def _begin(line: Line, reward: np.ndarray, weights: np.ndarray, work: Work) -> None:
    """Works out conv(R) for one map."""
    _clear(work.immediate, line.first, line.last)
    _flatten(line, reward, work.rewards)
    for plane in range(len(reward)):
        _convolve(line, work.rewards[plane], weights[plane], work.immediate, work.immediate)


@inline
def _step(
    line: Line, weights: np.ndarray, work: Work, before: np.ndarray, after: np.ndarray, which: bool
) -> None:
    """From V (O, L) to the next V; or with ``which``, to the channels that give it."""
    rewards, immediate, partial, _ = work
    poses, channels = len(before), len(immediate) // len(before)
    for pose in range(poses - 1):
        addend = partial if pose else immediate
        _convolve(line, before[pose], weights[len(rewards) + pose], addend, partial)
    # The last convolution and the maximum are made together, so that Q is never stored.
    for pose in range(poses):
        own = slice(pose * channels, (pose + 1) * channels)
        kernels, addend = weights[-1][own], partial[own]
        for at in range(line.first, line.last, WIDTH):
            patch, best, choice = _patch(before[-1], at, line.stride), spread(-np.inf), spread(0)
            for channel in range(channels):
                q = _dot(patch, kernels[channel], load(addend[channel], at))
                choice = if_greater(q, best, channel, choice)
                best = if_greater(q, best, q, best)
            store(
                after[pose], at, if_greater(load(line.inside, at), 0, choice if which else best, 0)
            )


@inline
def _iterate(line: Line, weights: np.ndarray, steps: int, work: Work, values: np.ndarray) -> None:
    """Runs one map, from the V in row 0."""
    for step in range(1, steps + 1):
        after = values[step % len(values)]
        _clear(after, 0, line.first)
        _clear(after, line.last, len(line.inside))
        _step(line, weights, work, values[(step - 1) % len(values)], after, False)


@kernel
def forward(inputs: Arrays, steps: int, results: Arrays, first: int, last: int) -> None:
    """Runs maps ``first`` to ``last``. Any of its three results may be empty.

    They are Q (N, C) at the states; V (B, O, H, W), which is also where V begins, in place of 0;
    and every step's V, (B, K + 1, O, L).
    """
    (reward, weights, states, order, bounds), (q, carried, history) = inputs, results
    _, rewards, rows, cols = reward.shape
    poses, area, line = len(weights) - rewards, rows * cols, _line(rows, cols)
    work = _workspace(line, reward, weights, 2)
    for index in range(first, last):
        values = history[index] if len(history) else work.values
        _clear(values[0], 0, len(line.inside))
        if len(carried):
            _flatten(line, carried[index], values[0])
        _begin(line, reward[index], weights, work)
        _iterate(line, weights, steps, work, values)
        for pose, value in enumerate(values[steps % len(values)]):
            if len(carried):
                _unflatten(line, value, carried[index, pose])
            _convolve(line, value, weights[rewards + pose], work.immediate, work.immediate)
        for number in order[bounds[index] : bounds[index + 1] if len(q) else 0]:
            pose, cell = divmod(states[number] - index * poses * area, area)
            at = _position(line, cell)
            for channel in range(q.shape[1]):
                q[number, channel] = work.immediate[pose * q.shape[1] + channel, at]


@inline
def _prune(line: Line, d_values: np.ndarray, least: float) -> tuple[int, int]:
    """Drops the negligible gradients of V (O, L), and says from where to where any are left."""
    first, last = len(line.inside), 0
    for at in range(line.first, line.last, WIDTH):
        for pose in range(len(d_values)):
            share = if_greater(load(line.inside, at), 0, load(d_values[pose], at), 0)
            size = if_greater(share, 0, share, multiply_add(share, -1, 0))
            share = if_greater(least, size, 0, share)
            store(d_values[pose], at, share)
            if any_nonzero(share):
                first, last = min(first, at), at + WIDTH
    return first, last


@inline
def _max_backward(
    line: Line, chosen: np.ndarray, d_value: np.ndarray, d_q: np.ndarray, d_immediate: np.ndarray
) -> None:
    """Moves V's gradient to the channels that won."""
    for at in range(line.first, line.last, WIDTH):
        share, choice = load(d_value, at), load(chosen, at)
        for channel in range(len(d_q)):
            won = if_equal(choice, channel, share, 0)
            store(d_q[channel], at, won)
            store(d_immediate[channel], at, multiply_add(won, 1, load(d_immediate[channel], at)))


@kernel
def backward(
    inputs: Arrays, steps: int, given: Arrays, results: Arrays, first: int, last: int
) -> None:
    """Writes the gradients of the reward (B, R, H, W) and of the weights (B, R + O, O × C, 9).

    It is given Q's gradient, and every step's V. If that is empty, it runs the steps again.
    """
    (reward, weights, states, order, bounds), (d_reward, d_weights) = inputs, results
    (gradient, history), (_, rewards, rows, cols) = given, reward.shape
    poses, area, line = len(weights) - rewards, rows * cols, _line(rows, cols)
    work = _workspace(line, reward, weights, 0 if len(history) else steps + 1)
    channels, outputs, length = gradient.shape[1], weights.shape[1], len(line.inside)
    d_taps, active = aligned_zeros(9, length), np.empty(outputs, np.uint32)
    d_lanes = aligned_zeros(len(weights), outputs * 9 * WIDTH)
    d_q, d_immediate = aligned_zeros(outputs, length), aligned_zeros(outputs, length)
    d_planes, chosen = aligned_zeros(poses, length), aligned_zeros(poses, length)
    for index in range(first, last):
        values = history[index] if len(history) else work.values
        _begin(line, reward[index], weights, work)
        _iterate(line, weights, 0 if len(history) else steps, work, values)
        _clear(d_lanes, 0, d_lanes.shape[1])
        _clear(d_q, line.first, line.last)
        _clear(d_immediate, line.first, line.last)
        low, high, least = line.last, line.first, _DENORMAL
        for number in order[bounds[index] : bounds[index + 1]]:
            pose, cell = divmod(states[number] - index * poses * area, area)
            at = _position(line, cell)
            low, high = min(low, at - at % WIDTH), max(high, at - at % WIDTH + WIDTH)
            for channel in range(channels):
                d_q[pose * channels + channel, at] += gradient[number, channel]
                d_immediate[pose * channels + channel, at] += gradient[number, channel]
                least = max(least, _NEGLIGIBLE * abs(gradient[number, channel]))
        live = _stretch(line, low, high)
        for step in range(steps, 0, -1):
            around = _stretch(line, live.first - line.first, live.last + line.first)
            for pose in range(poses):
                sums = d_planes[pose], d_lanes[rewards + pose], d_taps, active
                kernels = weights[rewards + pose]
                _convolve_backward(live, around, values[step, pose], kernels, d_q, sums)
            live = _stretch(line, *_prune(around, d_planes, least))
            _step(live, weights, work, values[step - 1], chosen, True)
            for pose in range(poses):
                own = slice(pose * channels, (pose + 1) * channels)
                _max_backward(live, chosen[pose], d_planes[pose], d_q[own], d_immediate[own])
        for plane in range(rewards):
            sums = d_planes[0], d_lanes[plane], d_taps, active
            _convolve_backward(line, line, work.rewards[plane], weights[plane], d_immediate, sums)
            _unflatten(line, d_planes[0], d_reward[index, plane])
        totals = d_weights[index].reshape(-1)
        for slot in range(weights.size):
            totals[slot] = lane_sum(load(d_lanes, slot * WIDTH))


@parallel
def forward_in_parts(inputs: Arrays, steps: int, results: Arrays, edges: np.ndarray) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(inputs, steps, results, edges[part], edges[part + 1])


@parallel
def backward_in_parts(
    inputs: Arrays, steps: int, given: Arrays, results: Arrays, edges: np.ndarray
) -> None:
    """``backward``, likewise."""
    for part in prange(len(edges) - 1):
        backward(inputs, steps, given, results, edges[part], edges[part + 1])

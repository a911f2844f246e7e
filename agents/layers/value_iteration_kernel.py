"""The CPU kernel of value iteration: all K steps of a map in one pass, inside the cache.

In reinforcement learning a map is read at a cell or two. So the last steps forward work only on
the stretch of the map that can still reach those, and each step back only on the stretch that has
a gradient.
"""

import numpy as np
from numba import prange

from agents.layers.flat_planes import (
    Line,
    Stretch,
    around,
    clear,
    convolve,
    convolve_backward,
    dot,
    line_for,
    patch_at,
    position,
)
from agents.layers.lanes import (
    WIDTH,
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
from gridnav_env.jit import divide, inline, kernel, parallel

Arrays = tuple[np.ndarray, ...]
_NEGLIGIBLE = 1e-7
"""A gradient below this share of the largest given is lost in float32's rounding anyway."""
_DENORMAL = 1e-24  # Smaller ones would soon be denormal, which is slow on many processors.


@kernel
def group(states: np.ndarray, count: int, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Of maps with ``each`` states, map b reads those numbered order[bounds[b] : bounds[b + 1]]."""
    order, bounds = np.empty(len(states), np.int64), np.zeros(count + 2, np.int64)
    for state in states:
        if not 0 <= state < min(count * each, 2**32):
            raise ValueError("states must index the batch, and be below 2**32")
        bounds[divide(state, each)[0] + 2] += 1
    for index in range(count):
        bounds[index + 2] += bounds[index + 1]
    for number, state in enumerate(states):
        index, _ = divide(state, each)
        order[bounds[index + 1]] = number
        bounds[index + 1] += 1
    return order, bounds


@inline
def _look_up(line: Line, table: np.ndarray, kinds: np.ndarray, planes: np.ndarray) -> None:
    """Writes each cell's row of a table (U, R) into flat planes (R, L)."""
    for plane in range(len(planes)):
        for row in range(len(kinds)):
            target = planes[plane, line.first + row * line.stride :]
            for col in range(kinds.shape[1]):
                target[col] = table[np.uint32(kinds[row, col]), plane]


@inline
def _locate(line: Line, state: int, poses: int, area: int) -> tuple[int, int]:
    """A state's pose, and its position in the line."""
    plane, cell = divide(state, area)
    return divide(plane, poses)[1], position(line, cell)


@inline
def _step(
    line: Line,
    stretch: Stretch,
    weights: np.ndarray,
    work: Arrays,
    before: np.ndarray,
    after: np.ndarray,
) -> None:
    """``before`` is V (O, L). ``after`` gets O planes of the next V, and O of its channels."""
    (inside, immediate, partial), poses = work, len(before)
    channels = len(immediate) // poses
    convolve(line, stretch, before[:-1], weights, immediate, partial)
    # The last pose's convolution and the maximum are made together, so that Q is never stored.
    for pose in range(poses):
        for at in range(stretch[0], stretch[1], WIDTH):
            patch, best, choice = patch_at(before[-1], at, line.stride), spread(-np.inf), spread(0)
            for channel in range(pose * channels, (pose + 1) * channels):
                q = dot(patch, weights[channel, poses - 1], load(partial[channel], at))
                choice = if_greater(q, best, channel, choice)
                best = if_greater(q, best, q, best)
            store(after[pose], at, if_greater(load(inside, at), 0, best, 0))
            store(after[poses + pose], at, if_greater(load(inside, at), 0, choice, -1))
    clear(after, (0, stretch[0]))
    clear(after, (stretch[1], line.length))


@kernel
def forward(
    inputs: Arrays, steps: tuple[int, int, int], results: Arrays, first: int, last: int
) -> None:
    """Runs maps ``first`` to ``last``, from one step up to another, of K in all.

    It writes each step into a map's history (B, steps, 2 × O, L), modulo the room there; or keeps
    none if B is 0. After step K it writes Q (N, C) at the states.
    """
    (rewards, kinds, on_reward, on_value, states, order, bounds), (q, history) = inputs, results
    (done, until, total), (_, rows, cols), (outputs, poses, _) = steps, kinds.shape, on_value.shape
    line = line_for(rows, cols)
    whole = line.first, line.last
    inside, reward = aligned_zeros(1, line.length)[0], aligned_zeros(rewards.shape[1], line.length)
    for cell in range(rows * cols):
        inside[position(line, cell)] = 1
    immediate = aligned_zeros(outputs, line.length)
    partial = immediate if poses == 1 else aligned_zeros(outputs, line.length)
    latest = aligned_zeros(4 * poses, line.length).reshape(2, 2 * poses, line.length)
    for index in range(first, last):
        values, read = (
            history[index] if len(history) else latest,
            order[bounds[index] : bounds[index + 1]],
        )
        low, high = line.last, line.first
        for number in read:
            _, at = _locate(line, states[number], poses, rows * cols)
            low, high = min(low, at), max(high, at + 1)
        _look_up(line, rewards, kinds[index], reward)
        clear(immediate, whole)
        convolve(line, whole, reward, on_reward, immediate, immediate)
        if done == 0:
            clear(values[0], (0, line.length))
        for step in range(done + 1, until + 1):
            before, after = values[(step - 1) % len(values)], values[step % len(values)]
            stretch = around(line, (low, high), total + 1 - step)
            _step(line, stretch, on_value, (inside, immediate, partial), before[:poses], after)
        if until == total:
            value = values[total % len(values), :poses]
            convolve(line, around(line, (low, high), 0), value, on_value, immediate, immediate)
            for number in read:
                pose, at = _locate(line, states[number], poses, rows * cols)
                for channel in range(q.shape[1]):
                    q[number, channel] = immediate[pose * q.shape[1] + channel, at]


@inline
def _max_backward(
    stretch: Stretch, chosen: np.ndarray, d_values: np.ndarray, least: float, results: Arrays
) -> Stretch:
    """Moves V's gradient (O, L) to the channels that won, and says where any is left."""
    (d_q, d_immediate), first, last = results, stretch[1], stretch[0]
    channels = len(d_q) // len(d_values)
    for at in range(stretch[0], stretch[1], WIDTH):
        for pose in range(len(d_values)):
            share = if_greater(0, load(chosen[pose], at), 0, load(d_values[pose], at))
            size = if_greater(share, 0, share, multiply_add(share, -1, 0))
            share = if_greater(least, size, 0, share)
            store(d_values[pose], at, share)
            if any_nonzero(share):
                first, last = min(first, at), at + WIDTH
    for pose in range(len(d_values)):
        for at in range(first, last, WIDTH):
            share, choice = load(d_values[pose], at), load(chosen[pose], at)
            for channel in range(pose * channels, (pose + 1) * channels):
                won = if_equal(choice, channel, share, 0)
                store(d_q[channel], at, won)
                total = multiply_add(won, 1, load(d_immediate[channel], at))
                store(d_immediate[channel], at, total)
    return first, last


@kernel
def backward(inputs: Arrays, given: Arrays, results: Arrays, first: int, last: int) -> None:
    """From Q's gradient and the whole history to each map's gradients.

    They are those of the reward (B, R, H, W), and of all its weights, the reward's first, (B, W).
    """
    (rewards, kinds, on_reward, on_value, states, order, bounds), (gradient, history) = (
        inputs,
        given,
    )
    (d_rewards, d_weights), (_, rows, cols), (outputs, poses, _) = (
        results,
        kinds.shape,
        on_value.shape,
    )
    line, planes, channels = line_for(rows, cols), rewards.shape[1], gradient.shape[1]
    whole = line.first, line.last
    reward, d_reward = aligned_zeros(planes, line.length), aligned_zeros(planes, line.length)
    d_q, d_immediate = aligned_zeros(outputs, line.length), aligned_zeros(outputs, line.length)
    d_values, d_lanes = (
        aligned_zeros(poses, line.length),
        aligned_zeros(1, d_weights.shape[1] * WIDTH),
    )
    d_on_reward = d_lanes[0, : on_reward.size * WIDTH].reshape(outputs, planes, 9 * WIDTH)
    d_on_value = d_lanes[0, on_reward.size * WIDTH :].reshape(outputs, poses, 9 * WIDTH)
    room = aligned_zeros(9, line.length), np.empty(outputs, np.uint32)
    for index in range(first, last):
        clear(d_lanes, (0, d_lanes.size))
        clear(d_q, whole)
        clear(d_immediate, whole)
        low, high, least = line.last, line.first, _DENORMAL
        for number in order[bounds[index] : bounds[index + 1]]:
            pose, at = _locate(line, states[number], poses, rows * cols)
            low, high = min(low, at), max(high, at + 1)
            for channel in range(channels):
                d_q[pose * channels + channel, at] += gradient[number, channel]
                d_immediate[pose * channels + channel, at] += gradient[number, channel]
                least = max(least, _NEGLIGIBLE * abs(gradient[number, channel]))
        live = around(line, (low, high), 0)
        for step in range(history.shape[1] - 1, 0, -1):
            if live[0] >= live[1]:
                break
            value, chosen = history[index, step, :poses], history[index, step, poses:]
            convolve_backward(line, live, value, on_value, d_q, (d_values, d_on_value), room)
            live = _max_backward(around(line, live, 1), chosen, d_values, least, (d_q, d_immediate))
        _look_up(line, rewards, kinds[index], reward)
        convolve_backward(
            line, whole, reward, on_reward, d_immediate, (d_reward, d_on_reward), room
        )
        for plane in range(planes):
            for row in range(rows):
                source = d_reward[plane, line.first + row * line.stride :]
                for col in range(cols):
                    d_rewards[index, plane, row, col] = source[col]
        for slot in range(d_weights.shape[1]):
            d_weights[index, slot] = lane_sum(load(d_lanes, slot * WIDTH))


@kernel
def add_by_kind(planes: np.ndarray, kinds: np.ndarray, table: np.ndarray) -> None:
    """Adds each cell of planes (B, R, H, W) to its row of a table (U, R)."""
    for index in range(len(planes)):
        rows = kinds[index].flat
        for plane in range(planes.shape[1]):
            values = planes[index, plane].flat
            for cell in range(kinds[index].size):
                table[np.uint32(rows[cell]), plane] += values[cell]


@parallel
def forward_in_parts(
    inputs: Arrays, steps: tuple[int, int, int], results: Arrays, edges: np.ndarray
) -> None:
    """``forward``, with a thread for each slice of the batch."""
    for part in prange(len(edges) - 1):
        forward(inputs, steps, results, edges[part], edges[part + 1])


@parallel
def backward_in_parts(inputs: Arrays, given: Arrays, results: Arrays, edges: np.ndarray) -> None:
    """``backward``, likewise."""
    for part in prange(len(edges) - 1):
        backward(inputs, given, results, edges[part], edges[part + 1])

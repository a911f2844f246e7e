"""The VI module of Tamar et al., "Value Iteration Networks" (2016)."""

import functools
import math
import warnings
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from agents.layers.cells import Cells
from agents.layers.operators import add_gradient, is_traced, operator
from agents.layers.threads import share_out, threads_for
from gridnav_env import checks

Arrays = tuple[np.ndarray, ...]

MAX_ITERATIONS = 2**16
_SECONDS_A_TAP = 1e-11
"""What the kernel takes for one weight at one cell in one step. It only guides choices."""
_GPU_SECONDS_A_STEP = 1.2e-5
"""On a GPU a step takes about as long as launching its kernels, whatever the batch."""
_KEPT_VALUES = 2**23
"""Up to this many, every step's values and choices are kept for the backward pass."""
_REMADE_VALUES, _MOST_VALUES = 2**21, 2**28
"""Otherwise they are made again in parts that stay in the cache, or that give each thread a map."""
_LONGEST_CALL = 0.5
"""Seconds. Python sees Ctrl-C only between two calls of a kernel."""


class ValueIteration(nn.Module):
    """Q = conv(R) + conv(V) and V = max Q, K times from V = 0, and then one last Q.

    Call it with a reward map (B, R, H, W) for Q (B, C, H, W). Beyond the edge, R and V are 0.

    A reward that changes is (B, T, R, H, W), with T at most K + 1. Map t is the reward t steps
    from now, and the last one holds for all later steps.

    Args:
        reward_channels: R.
        channels: C.
        iterations: K. A cell's Q depends on rewards up to K + 1 cells away.
    """

    def __init__(self, reward_channels: int = 1, channels: int = 10, iterations: int = 20) -> None:
        super().__init__()
        shape = checks.whole("channels", channels, 1), 1, 3, 3
        rewards = checks.whole("reward_channels", reward_channels, 1)
        self.iterations = checks.whole("iterations", iterations, 1, MAX_ITERATIONS)
        self.reward_kernels = nn.Parameter(torch.empty(shape[0], rewards, 3, 3))
        nn.init.kaiming_uniform_(self.reward_kernels, a=math.sqrt(5))  # As in nn.Conv2d.
        # Discounted distributions over the neighbours, so that V stays bounded for any K.
        chances = (3 * torch.randn(shape[0], 9)).softmax(dim=1)
        self.value_kernels = nn.Parameter(0.95 * chances.view(shape))

    def forward(self, reward: Tensor) -> Tensor:
        self._check(reward)
        precision = _precision(reward, self.value_kernels)
        reward, on_reward, on_value = (
            one.to(precision) for one in (reward, self.reward_kernels, self.value_kernels)
        )
        *near, far = reward.unbind(1) if reward.ndim == 5 else [reward]
        count, _, rows, cols = far.shape
        cells = torch.arange(count * rows * cols, device=far.device)
        kernels = on_reward.flatten(2), on_value.flatten(2)
        q = q_values(*Cells.from_planes(far), *kernels, cells, self.iterations - len(near))
        q = q.view(count, rows, cols, q.shape[1]).permute(0, 3, 1, 2).contiguous()
        for earlier in reversed(near):
            with torch.autocast(far.device.type, enabled=False):
                q = _step(q, conv2d(earlier, on_reward, padding=1), on_value)
        return q

    def _check(self, reward: Tensor) -> None:
        wanted = self.reward_kernels.shape[1]
        if (
            not isinstance(reward, Tensor)
            or reward.ndim not in (4, 5)
            or reward.shape[-3] != wanted
        ):
            got = tuple(reward.shape) if isinstance(reward, Tensor) else type(reward).__name__
            raise ValueError(
                f"reward must be a tensor of shape (B, {wanted}, H, W), or (B, T, {wanted}, H, W) "
                f"for a map at each step; got {got}"
            )
        if reward.ndim == 5 and not 1 <= reward.shape[1] <= self.iterations + 1:
            raise ValueError(
                f"{self.iterations} iterations take 1 to {self.iterations + 1} reward maps; got "
                f"{reward.shape[1]}; give that many, or change iterations"
            )

    def extra_repr(self) -> str:
        channels, rewards = self.reward_kernels.shape[:2]
        return f"reward_channels={rewards}, channels={channels}, iterations={self.iterations}"


def q_values(
    rewards: Tensor,
    kinds: Tensor,
    on_reward: Tensor,
    on_value: Tensor,
    states: Tensor,
    iterations: int,
) -> Tensor:
    """``definition``, by whichever way is faster, in at least float32."""
    precision = _precision(rewards, on_value)
    if not rewards.dtype == on_reward.dtype == on_value.dtype == precision:
        rewards, on_reward, on_value = (one.to(precision) for one in (rewards, on_reward, on_value))
    inputs = rewards, kinds, on_reward, on_value, states, iterations
    if precision == torch.float64 or _prefers_definition(kinds, on_value):
        with torch.autocast(rewards.device.type, enabled=False):
            return definition(*inputs)
    keep = torch.is_grad_enabled() and rewards.is_cpu and not is_traced()
    keep = keep and math.prod(_history_shape(kinds, on_value, iterations + 1)) <= _KEPT_VALUES
    return _by_kernel(*inputs, keep)


def definition(
    rewards: Tensor,
    kinds: Tensor,
    on_reward: Tensor,
    on_value: Tensor,
    states: Tensor,
    iterations: int,
) -> Tensor:
    """Value iteration with a plane of V, and C channels of Q, for each pose.

    Args:
        rewards: For each kind of cell, (U, R).
        kinds: Each cell's row in the rewards, (B, H, W) int32.
        on_reward: The 3×3 kernels on the reward map, (O × C, R, 9).
        on_value: Those on V, (O × C, O, 9).
        states: Flat indices into (B, O, H, W), shape (N,).
        iterations: K.

    Returns:
        Q at the states, (N, C).
    """
    by_pose = on_value.shape[1], on_value.shape[0] // on_value.shape[1]
    on_reward, on_value = on_reward.unflatten(2, (3, 3)), on_value.unflatten(2, (3, 3))
    q = immediate = conv2d(Cells(rewards, kinds).planes(), on_reward, padding=1)
    for _ in range(iterations):
        q = _step(q, immediate, on_value)
    return q.unflatten(1, by_pose).permute(0, 1, 3, 4, 2).flatten(0, 3)[states]


def _step(q: Tensor, immediate: Tensor, on_value: Tensor) -> Tensor:
    """Q one step earlier: conv(R), which is given, plus conv(V), where V is each pose's max Q."""
    value = q.unflatten(1, (on_value.shape[1], -1)).max(dim=2).values
    return immediate + conv2d(value, on_value, padding=1)


def _precision(reward: Tensor, weights: Tensor) -> torch.dtype:
    """An error compounds over K steps, so half precision will not do."""
    return torch.float64 if torch.float64 in (reward.dtype, weights.dtype) else torch.float32


def _prefers_definition(kinds: Tensor, on_value: Tensor) -> bool:
    if (is_traced() and torch.onnx.is_in_onnx_export()) or not _kernel_works():
        return True
    if on_value.is_cpu:
        return False
    if torch.compiler.is_compiling():
        return True
    seconds = len(kinds) * _seconds_a_step(kinds, on_value)
    return seconds / threads_for(len(kinds), 1.0) > _GPU_SECONDS_A_STEP


def _seconds_a_step(kinds: Any, on_value: Any) -> float:
    """Of one map, in the kernel."""
    return _SECONDS_A_TAP * math.prod(on_value.shape) * kinds.shape[1] * kinds.shape[2]


@functools.cache
def _load_kernels() -> ModuleType | None:
    """They are built from numba's and LLVM's innards, which a release of either may change."""
    try:
        from agents.layers import lanes, value_iteration_kernel

        lanes.try_out()
    except Exception as error:
        warnings.warn(
            f"value iteration runs in plain torch, which is slower: {error}", stacklevel=1
        )
        return None
    return value_iteration_kernel


def _kernel_works() -> bool:
    return _load_kernels() is not None


# What torch.compiler.assume_constant_result sets, without importing the compiler.
_kernel_works._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _kernels() -> ModuleType:
    """For the operators, which run only where the kernels work."""
    kernels = _load_kernels()
    assert kernels is not None
    return kernels


def _history_shape(kinds: Any, on_value: Any, steps: int) -> tuple[int, ...]:
    """Of so many steps' values and choices, as the kernel lays them out."""
    kernels, (count, rows, cols) = _kernels(), kinds.shape
    return count, steps, 2 * on_value.shape[1], kernels.line_for(rows, cols).length


def _empty_results(
    rewards: Tensor, kinds: Tensor, _: Tensor, on_value: Tensor, states: Tensor, *numbers: int
) -> tuple[Tensor, Tensor]:
    (iterations, keep), channels = numbers, on_value.shape[0] // on_value.shape[1]
    history = _history_shape(kinds, on_value, iterations + 1) if keep else (0,) * 4
    return rewards.new_empty(states.shape[0], channels), rewards.new_empty(history)


def _forward(inputs: Arrays, iterations: int, keep: bool) -> tuple[np.ndarray, np.ndarray]:
    """Q at the states, and with ``keep`` the history."""
    kernels, (_, kinds, _, on_value, states, *_) = _kernels(), inputs
    count, seconds = len(kinds), _seconds_a_step(kinds, on_value)
    q = np.empty((len(states), len(on_value) // on_value.shape[1]), np.float32)
    # A long run is made in stints, and the last two steps carry over from one to the next.
    stint = max(8, int(_LONGEST_CALL / max(count * seconds, 1e-9)))
    steps = iterations + 1 if keep else 2 if stint < iterations else 0
    shape = _history_shape(kinds, on_value, steps) if steps else (0, 0, 0, 0)
    history = torch.empty(shape, dtype=torch.float32, device="cpu").numpy()  # On a cache line.
    for done in range(0, max(1, iterations), stint):  # With no step to make, Q is still read.
        until = min(done + stint, iterations)
        task = inputs, (done, until, iterations), (q, history)
        share_out(kernels.forward, kernels.forward_in_parts, task, count, (until - done) * seconds)
    return q, history if keep else np.empty((0, 0, 0, 0), np.float32)


def _grouped(*inputs: np.ndarray) -> Arrays:
    """The inputs, and which states each map reads."""
    kernels, (_, kinds, _, on_value, states) = _kernels(), inputs
    each = on_value.shape[1] * kinds.shape[1] * kinds.shape[2]
    return *inputs, *kernels.group(states, len(kinds), each)


_SCHEMA = (
    "Tensor rewards, Tensor kinds, Tensor on_reward, Tensor on_value, Tensor states, "
    "int iterations, bool keep"
)


@operator(f"({_SCHEMA}) -> (Tensor, Tensor)", _empty_results)
def _value_iteration(*arguments: Any) -> tuple[np.ndarray, np.ndarray]:
    *inputs, iterations, keep = arguments
    return _forward(_grouped(*inputs), iterations, keep)


@operator(
    f"(Tensor gradient, Tensor history, {_SCHEMA}) -> (Tensor, Tensor, Tensor)",
    lambda _, __, rewards, ___, *rest: tuple(
        one.new_empty(one.shape) for one in (rewards, *rest[:2])
    ),
)
def _value_iteration_backward(gradient: np.ndarray, history: np.ndarray, *arguments: Any) -> Arrays:
    """If no history was kept, it is made again, for a few maps at a time."""
    kernels, (*inputs, iterations, keep) = _kernels(), arguments
    rewards, kinds, on_reward, on_value, states, order, bounds = _grouped(*inputs)
    count, seconds = len(kinds), 2 * iterations * _seconds_a_step(kinds, on_value)
    each = math.prod(_history_shape(kinds, on_value, iterations + 1)[1:])
    for_threads = min(torch.get_num_threads(), _MOST_VALUES // each)
    at_once = max(1, count if keep else max(_REMADE_VALUES // each, for_threads))
    # Each map has its own slot, so the sums do not depend on the number of threads.
    d_planes = np.empty((count, rewards.shape[1], *kinds.shape[1:]), np.float32)
    d_weights = np.empty((count, on_reward.size + on_value.size), np.float32)
    for first in range(0, count, at_once):
        part = slice(first, first + at_once)
        some = rewards, kinds[part], on_reward, on_value, states, order, bounds[first:]
        given = gradient, history if keep else _forward(some, iterations, True)[1]
        task = some, given, (d_planes[part], d_weights[part])
        share_out(kernels.backward, kernels.backward_in_parts, task, len(kinds[part]), seconds)
    d_rewards, totals = np.zeros_like(rewards), d_weights.sum(axis=0)
    kernels.add_by_kind(d_planes, kinds, d_rewards)
    d_on_reward, d_on_value = totals[: on_reward.size].copy(), totals[on_reward.size :].copy()
    return d_rewards, d_on_reward.reshape(on_reward.shape), d_on_value.reshape(on_value.shape)


_by_kernel = add_gradient(
    _value_iteration, _value_iteration_backward, lambda *inputs: definition(*inputs[:-1])
)

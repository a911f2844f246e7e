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

from agents.layers.operators import add_gradient, is_traced, operator
from agents.layers.threads import share_out, threads_for
from gridnav_env import checks

MAX_ITERATIONS = 2**16
_SECONDS_A_TAP = 1e-11
"""What the kernel takes for one weight at one cell in one step. It only guides choices."""
_GPU_SECONDS_A_STEP = 1.2e-5
"""On a GPU a step takes about as long as launching its kernels, whatever the batch."""
_KEPT_VALUES = 2**22
"""Up to this many, every step's values are kept for the backward pass, and not made again."""
_LONGEST_CALL = 0.5
"""Seconds. Python sees Ctrl-C only between two calls of a kernel."""


class ValueIteration(nn.Module):
    """Q = conv(R) + conv(V) and V = max Q, K times from V = 0, and then one last Q.

    Call it with a reward map (B, R, H, W) for Q (B, C, H, W). Beyond the edge, R and V are 0.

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
        wanted = self.reward_kernels.shape[1]
        if not isinstance(reward, Tensor) or reward.ndim != 4 or reward.shape[1] != wanted:
            got = tuple(reward.shape) if isinstance(reward, Tensor) else type(reward).__name__
            raise ValueError(f"reward must be a tensor of shape (B, {wanted}, H, W); got {got}")
        count, _, rows, cols = reward.shape
        cells = torch.arange(count * rows * cols, device=reward.device)
        q = q_values(reward, self.reward_kernels, self.value_kernels, cells, self.iterations)
        return q.view(count, rows, cols, q.shape[1]).permute(0, 3, 1, 2).contiguous()

    def extra_repr(self) -> str:
        channels, rewards = self.reward_kernels.shape[:2]
        return f"reward_channels={rewards}, channels={channels}, iterations={self.iterations}"


def q_values(
    reward: Tensor, reward_kernels: Tensor, value_kernels: Tensor, states: Tensor, iterations: int
) -> Tensor:
    """``definition``, by whichever way is faster, in at least float32."""
    exact = torch.float64 in (reward.dtype, value_kernels.dtype)
    precision = torch.float64 if exact else torch.float32
    inputs = reward.to(precision), reward_kernels.to(precision), value_kernels.to(precision)
    if exact or _prefers_definition(*inputs):
        # An error compounds over K steps, so half precision will not do.
        with torch.autocast(reward.device.type, enabled=False):
            return definition(*inputs, states, iterations)
    keep = torch.is_grad_enabled() and reward.is_cpu and not is_traced()
    keep = keep and (iterations + 1) * reward[:, 0].numel() * value_kernels.shape[1] <= _KEPT_VALUES
    return _value_iteration(*inputs, states, iterations, keep)[0]


def definition(
    reward: Tensor, reward_kernels: Tensor, value_kernels: Tensor, states: Tensor, iterations: int
) -> Tensor:
    """Value iteration with a plane of V, and C channels of Q, for each pose.

    Args:
        reward: (B, R, H, W).
        reward_kernels: (O × C, R, 3, 3).
        value_kernels: (O × C, O, 3, 3).
        states: Flat indices into (B, O, H, W), shape (N,).
        iterations: K.

    Returns:
        Q at the states, (N, C).
    """
    by_pose = value_kernels.shape[1], value_kernels.shape[0] // value_kernels.shape[1]
    q = immediate = conv2d(reward, reward_kernels, padding=1)
    for _ in range(iterations):
        value = q.unflatten(1, by_pose).max(dim=2).values
        q = immediate + conv2d(value, value_kernels, padding=1)
    return q.unflatten(1, by_pose).permute(0, 1, 3, 4, 2).flatten(0, 3)[states]


def _prefers_definition(reward: Tensor, _reward_kernels: Tensor, value_kernels: Tensor) -> bool:
    if torch.onnx.is_in_onnx_export() or not _kernel_works():
        return True
    if reward.is_cpu:
        return False
    if torch.compiler.is_compiling():
        return True
    seconds = _SECONDS_A_TAP * value_kernels.numel() * reward.shape[2] * reward.shape[3]
    return len(reward) * seconds / threads_for(len(reward), 1.0) > _GPU_SECONDS_A_STEP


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


def _inputs(
    reward: np.ndarray, on_reward: np.ndarray, on_value: np.ndarray, states: np.ndarray
) -> tuple[tuple[np.ndarray, ...], float]:
    """What both kernels read, and the seconds that one step of one map takes."""
    count, rewards, rows, cols = reward.shape
    poses = on_value.shape[1]
    # Map b reads the states numbered order[bounds[b] : bounds[b + 1]].
    order = np.argsort(states, kind="stable")
    bounds = np.searchsorted(states, np.arange(count + 1) * (poses * rows * cols), sorter=order)
    if bounds[0] != 0 or bounds[-1] != len(states):
        raise ValueError(f"states must index a batch of shape {count, poses, rows, cols}")
    by_input = np.concatenate([on_reward, on_value], axis=1).swapaxes(0, 1)
    weights = np.ascontiguousarray(by_input).reshape(rewards + poses, -1, 9)
    return (reward, weights, states, order, bounds), _SECONDS_A_TAP * on_value.size * rows * cols


def _shapes(reward: Any, on_value: Any, states: Any, iterations: int, keep: bool) -> list[tuple]:
    """Of Q at the states, and of every step's V as the kernel lays it out."""
    (count, _, rows, cols), (channels, poses), history = reward.shape, on_value.shape[:2], (0,) * 4
    if keep and (kernels := _load_kernels()):
        margin, body = kernels.layout.py_func(rows, cols)
        history = count, iterations + 1, poses, body + 2 * margin
    return [(states.shape[0], channels // poses), history]


@operator(
    "(Tensor reward, Tensor on_reward, Tensor on_value, Tensor states, int iterations, bool keep) "
    "-> (Tensor, Tensor)",
    lambda reward, _, *rest: tuple(map(reward.new_empty, _shapes(reward, *rest))),
)
def _value_iteration(
    reward: np.ndarray,
    on_reward: np.ndarray,
    on_value: np.ndarray,
    states: np.ndarray,
    iterations: int,
    keep: bool,
) -> tuple[np.ndarray, np.ndarray]:
    kernels, (inputs, seconds) = _load_kernels(), _inputs(reward, on_reward, on_value, states)
    assert kernels is not None
    (count, _, rows, cols), poses = reward.shape, on_value.shape[1]
    shapes = _shapes(reward, on_value, states, iterations, keep)
    # torch's memory begins on a cache line, which the kernel's loads need to be quick.
    q, history = (torch.empty(shape, dtype=torch.float32, device="cpu").numpy() for shape in shapes)
    # A long run is made in stints, which hand V on.
    stint = iterations if keep else max(8, int(_LONGEST_CALL / max(count * seconds, 1e-9)))
    carried = np.zeros((count if stint < iterations else 0, poses, rows, cols), np.float32)
    for done in range(0, iterations, stint):
        steps = min(stint, iterations - done)
        task = inputs, steps, (q if done + steps == iterations else q[:0], carried, history)
        share_out(kernels.forward, kernels.forward_in_parts, task, count, steps * seconds)
    return q, history


@operator(
    "(Tensor gradient, Tensor history, Tensor reward, Tensor on_reward, Tensor on_value, "
    "Tensor states, int iterations, bool keep) -> (Tensor, Tensor, Tensor)",
    lambda _, __, *inputs: tuple(one.new_empty(one.shape) for one in inputs[:3]),
)
def _value_iteration_backward(
    gradient: np.ndarray,
    history: np.ndarray,
    reward: np.ndarray,
    on_reward: np.ndarray,
    on_value: np.ndarray,
    states: np.ndarray,
    iterations: int,
    _keep: bool,
) -> tuple[np.ndarray, ...]:
    kernels, (inputs, seconds) = _load_kernels(), _inputs(reward, on_reward, on_value, states)
    assert kernels is not None
    count, rewards = reward.shape[:2]
    # Each map has its own slot, so the sum does not depend on the number of threads.
    results = np.empty_like(reward), np.empty((count, *inputs[1].shape), np.float32)
    task = inputs, iterations, (gradient, history), results
    share_out(kernels.backward, kernels.backward_in_parts, task, count, 3 * iterations * seconds)
    total = results[1].sum(axis=0).swapaxes(0, 1).reshape(len(on_value), -1, 3, 3)
    return results[0], total[:, :rewards].copy(), total[:, rewards:].copy()


add_gradient(_value_iteration, _value_iteration_backward, lambda *inputs: definition(*inputs[:-1]))

"""Planning each distinct map once: within a batch, and from one step to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.planners import Planner
from gridnav_env.jit import kernel

_REMEMBERED_STATES = 2**17


def plan_at(planner: Planner, maps: np.ndarray, states: np.ndarray) -> Tensor:
    """The planner's output (B, A + 1) at one state of each map, with gradients."""
    firsts: dict[bytes, int] = {}
    twins = [firsts.setdefault(key, index) for index, key in enumerate(_keys(maps))]
    distinct = np.fromiter(firsts.values(), int)
    offsets = np.searchsorted(distinct, twins) * (planner.poses * maps[0, 0].size)
    return planner.on_arrays(maps[distinct], offsets + states)


def _keys(maps: np.ndarray) -> list[bytes]:
    """Each map's bytes."""
    return maps.reshape(len(maps), -1).view(f"V{maps[0].nbytes}").ravel().tolist()


@torch.no_grad()
def plan_everywhere(planner: Planner, maps: np.ndarray) -> np.ndarray:
    """The planner's output in every state of some maps. Shape (B, O, H, W, A + 1)."""
    shape = len(maps), planner.poses, *maps.shape[2:]
    states = np.arange(np.prod(shape))
    if planner.plans_whole_map:
        plans = planner.on_arrays(maps, states)
    else:
        plans = torch.cat([planner.on_arrays(maps, row) for row in states.reshape(-1, shape[3])])
    return plans.float().numpy(force=True).reshape(*shape, -1)


@kernel
def best_actions(plans: np.ndarray) -> np.ndarray:
    """``plans[..., :-1].argmax(-1)``, which numpy does slowly along so short an axis."""
    rows = plans.reshape(-1, plans.shape[-1])
    best = np.empty(len(rows), np.int16)
    for index, scores in enumerate(rows):
        choice, highest = 0, scores[0]
        for action in range(1, len(scores) - 1):
            choice = action if scores[action] > highest else choice
            highest = max(highest, scores[action])
        best[index] = choice
    return best.reshape(plans.shape[:-1])


class PlanCache:
    """Whole plans, kept for as long as their maps may come back."""

    def __init__(self) -> None:
        self._plans: dict[bytes, np.ndarray] = {}
        self._form: tuple = ()

    def clear(self) -> None:
        """Forgets every plan."""
        self._plans = {}

    def read(
        self, plan: Callable[[np.ndarray], np.ndarray], maps: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """The plans at one state (B,) of each map. ``plan`` makes those that are missing."""
        if self._form != (maps.shape[1:], maps.dtype):
            self._form, self._plans = (maps.shape[1:], maps.dtype), {}
        keys, plans = _keys(maps), self._plans
        if new := {key: index for index, key in enumerate(keys) if key not in plans}:
            tables = plan(maps[list(new.values())])
            tables = tables.reshape(len(new), -1, tables.shape[-1])
            if len(plans) > _REMEMBERED_STATES // tables.shape[1] + len(keys):
                plans = self._plans = {key: plans[key] for key in keys if key in plans}
            plans.update(zip(new, tables, strict=True))
        return np.array([plans[key][at] for key, at in zip(keys, states.tolist(), strict=True)])


class ChangeWatch:
    """Tells when a module has changed: its weights, its parts, or attributes such as K.

    It compares the weights themselves. Version counters would miss DQN's target updates and TRPO's
    steps, which write through ``.data``.
    """

    def __init__(self) -> None:
        self._objects: list[Any] = []  # Held, so that no new object can take one's id.
        self._ids: list[int] = []
        self._weights: list[bytes] = []
        self._arrays: list[np.ndarray] = []  # Of all tensors but the tables of indices.
        self._are_views = False

    def __reduce__(self) -> tuple[type, tuple]:
        return ChangeWatch, ()

    def changed(self, module: nn.Module) -> bool:
        """Since the last call."""
        objects, tensors, modules = list[Any](), list[Any](), [module]
        for part in modules:  # nn.Module's own iterators take five times as long.
            objects += vars(part).values()
            tensors += *part._parameters.values(), *part._buffers.values()
            modules += [child for child in part._modules.values() if child is not None]
        tensors = [tensor for tensor in tensors if tensor is not None]
        ids = [*map(id, objects), *(tensor.data_ptr() for tensor in tensors)]
        if ids != self._ids or not self._are_views:
            self._arrays = [_as_array(one) for one in tensors if one.dtype != torch.int64]
            self._are_views = all(one.is_cpu and one.dtype != torch.bfloat16 for one in tensors)
        weights = [array.tobytes() for array in self._arrays]
        changed = ids != self._ids or weights != self._weights
        self._objects, self._ids, self._weights = objects, ids, weights
        return changed


def _as_array(tensor: Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)

"""Planning each distinct map once: within a batch, and from one step to the next."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents.planners import Planner
from agents.policies.watch import Snapshot

Plan = Callable[[np.ndarray], np.ndarray]

_REMEMBERED_STATES = 2**17


def plan_at(planner: Planner, maps: np.ndarray, states: np.ndarray) -> Tensor:
    """The planner's output (B, A + 1) at one state of each map, with gradients."""
    numbers: dict[bytes, int] = {}
    which = np.array([numbers.setdefault(key, len(numbers)) for key in _keys(maps)])
    states = which * (planner.poses * maps[0, 0].size) + states
    return planner.on_arrays(_maps_of(numbers, maps), states)


def _keys(maps: np.ndarray) -> list[bytes]:
    """Each map's bytes."""
    whole, each = maps.tobytes(), maps.nbytes // len(maps)
    return [whole[first : first + each] for first in range(0, len(whole), each)]


def _maps_of(keys: Iterable[bytes], like: np.ndarray) -> np.ndarray:
    """The reverse of ``_keys``."""
    return np.frombuffer(bytearray().join(keys), like.dtype).reshape(-1, *like.shape[1:])


@torch.no_grad()
def plan_everywhere(planner: Planner, maps: np.ndarray) -> np.ndarray:
    """The planner's output in every state of some maps. Shape (B, O, H, W, A + 1)."""
    shape = len(maps), planner.poses, *maps.shape[2:]
    states = np.arange(math.prod(shape))
    if planner.plans_whole_map:
        plans = planner.on_arrays(maps, states)
    else:
        plans = torch.cat([planner.on_arrays(maps, row) for row in states.reshape(-1, shape[3])])
    return plans.float().numpy(force=True).reshape(*shape, -1)


def best_actions(plans: np.ndarray) -> np.ndarray:
    """Of plans (…, A + 1), whose last entry is a value."""
    return plans[..., :-1].argmax(axis=-1)


class PlanCache:
    """Whole plans, for as long as nothing that they were made from changes, and there is room.

    Past ``_REMEMBERED_STATES``, only those of the maps at hand are kept. A copy begins empty.
    """

    def __init__(self) -> None:
        self._plans: dict[bytes, np.ndarray] = {}
        self._notes: list[Any] = []
        self._form: tuple = ()
        self._snapshot: Snapshot | None = None

    def __reduce__(self) -> tuple[type, tuple]:
        return PlanCache, ()

    def read(
        self, sources: list[nn.Module], plan: Plan, maps: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """Of ``tables``, the rows for one state (B,) of each map."""
        tables = self.tables(sources, plan, maps)
        return np.array([table[at] for table, at in zip(tables, states.tolist(), strict=True)])

    def tables(self, sources: list[nn.Module], plan: Plan, maps: np.ndarray) -> list[np.ndarray]:
        """Each map's plan, a row to a state. ``plan`` makes any missing, from ``sources``."""
        self._forget_if_stale(sources, maps)
        keys, plans = _keys(maps), self._plans
        if new := {key: None for key in keys if key not in plans}:
            tables = plan(_maps_of(new, maps))
            tables = tables.reshape(len(new), -1, tables.shape[-1])
            if len(plans) > _REMEMBERED_STATES // tables.shape[1] + len(keys):
                plans = self._plans = {key: plans[key] for key in keys if key in plans}
            plans.update(zip(new, tables, strict=True))
        return [plans[key] for key in keys]

    def notes(self, sources: list[nn.Module], maps: np.ndarray) -> list[Any]:
        """A list for whatever else a planner keeps. It is emptied when the plans go stale."""
        self._forget_if_stale(sources, maps)
        return self._notes

    def _forget_if_stale(self, sources: list[nn.Module], maps: np.ndarray) -> None:
        form = maps.shape[1:], maps.dtype
        if self._snapshot is None or not self._snapshot.holds(sources) or form != self._form:
            self._snapshot, self._form = Snapshot(sources), form
            self._plans, self._notes = {}, []

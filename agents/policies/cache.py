"""Reading a planner at the agent's cell, with one plan for each distinct map."""

import numpy as np
import torch
from torch import Tensor

from agents.planners import Planner
from gridnav_env.grid import AGENT
from gridnav_env.jit import kernel

_REMEMBERED_CELLS = 2**17


def without_agent(observations: np.ndarray) -> np.ndarray:
    """What a planner sees: (B, P, H, W) to (B, P − 1, H, W)."""
    return np.concatenate([observations[:, :AGENT], observations[:, AGENT + 1 :]], axis=1)


def agent_cells(observations: np.ndarray) -> np.ndarray:
    """The agent's flat index in each observation, (B,). It is 0 where no agent is marked."""
    return observations[:, AGENT].reshape(len(observations), -1).argmax(axis=1)


def plan(planner: Planner, observations: np.ndarray) -> Tensor:
    """The planner's output (B, A + 1) at the agent's cells, with gradients."""
    maps = without_agent(observations)
    firsts: dict[bytes, int] = {}
    twins = [firsts.setdefault(one.tobytes(), index) for index, one in enumerate(maps)]
    distinct = np.fromiter(firsts.values(), int)
    offsets = np.searchsorted(distinct, twins) * maps[0, 0].size
    return planner(maps[distinct], offsets + agent_cells(observations))


@torch.no_grad()
def plan_everywhere(planner: Planner, maps: np.ndarray) -> np.ndarray:
    """The planner's output at every cell of maps (B, P − 1, H, W). Shape (B, H, W, A + 1)."""
    count, _, rows, cols = maps.shape
    cells = np.arange(count * rows * cols)
    if planner.plans_whole_map:
        output = planner(maps, cells)
    else:
        output = torch.cat([planner(maps, part) for part in np.array_split(cells, count * rows)])
    return output.cpu().numpy().reshape(count, rows, cols, -1)


@kernel
def best_moves(plans: np.ndarray) -> np.ndarray:
    """``plans[..., :-1].argmax(-1)``, which numpy does slowly along so short an axis."""
    rows = plans.reshape(-1, plans.shape[-1])
    best = np.empty(len(rows), np.int64)
    for index, scores in enumerate(rows):
        choice, highest = 0, scores[0]
        for move in range(1, len(scores) - 1):
            choice, highest = move if scores[move] > highest else choice, max(highest, scores[move])
        best[index] = choice
    return best.reshape(plans.shape[:-1])


class PlanMemory:
    """``plan`` without gradients, which plans once an episode.

    It compares the weights themselves to know when its plans are stale. Version counters would
    miss DQN's target updates and TRPO's steps, which write through ``.data``.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner, self._parameters = planner, list(planner.parameters())
        self._weights: list[bytes] = []
        self._plans: dict[tuple[int, bytes], np.ndarray] = {}

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        if not self._planner.plans_whole_map:
            with torch.no_grad():
                return plan(self._planner, observations).cpu().numpy()
        weights = [parameter.numpy(force=True).tobytes() for parameter in self._parameters]
        if weights != self._weights:
            self._weights, self._plans = weights, {}

        maps, plans = without_agent(observations), self._plans
        _, _, rows, cols = maps.shape
        keys = [(cols, one.tobytes()) for one in maps]
        if new := {key: index for index, key in enumerate(keys) if key not in plans}:
            if len(plans) > _REMEMBERED_CELLS // (rows * cols) + len(keys):
                plans = self._plans = {key: plans[key] for key in keys if key in plans}
            tables = plan_everywhere(self._planner, maps[list(new.values())])
            plans.update(zip(new, tables.reshape(len(new), rows * cols, -1), strict=True))
        cells = agent_cells(observations).tolist()
        return np.array([plans[key][cell] for key, cell in zip(keys, cells, strict=True)])

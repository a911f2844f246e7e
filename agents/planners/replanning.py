"""The converged planner on a large map that changes a little at each step, as it does under fog.

Each stage of the nets runs again only around what has changed. Dijkstra's algorithm keeps the
states that are nearer to the goal than any change, and stops once it has passed the agent.
"""

from typing import TypeGuard

import numpy as np
import torch
from torch import Tensor

from agents.layers.advantages import advantages
from agents.planners.base import Planner
from agents.planners.converged import SHUT, Converged
from agents.planners.encoders import PatchEncoder, walled_in
from gridnav_env.jit import divide, inline, kernel
from gridnav_env.solvers.heap import Heap, new_heap, pop, push

Box = tuple[slice, slice]
"""Rows and columns. They may run past the map's end."""

_LEAST_CELLS, _MOST_CELLS = 56**2, 2**20
"""A smaller map is little larger than what a change reaches. A batch keeps 800 bytes a cell."""


def is_worth_mending(planner: Planner, maps: np.ndarray) -> TypeGuard[Converged]:
    """Whether ``Replanning`` serves for a planner on some maps (B, P, H, W), and gains time."""
    if not isinstance(planner, Converged) or planner.context in (None, "taste"):
        return False
    is_plain = isinstance(planner.encoder, PatchEncoder) and planner.log_sharpness.is_cpu
    return is_plain and maps[0, 0].size >= _LEAST_CELLS and maps[:, 0].size <= _MOST_CELLS


def _grown(box: Box, cells: int) -> Box:
    rows, cols = (slice(max(side.start - cells, 0), side.stop + cells) for side in box)
    return rows, cols


def _within(inner: Box, outer: Box) -> Box:
    """Where one box lies in another."""
    rows, cols = (
        slice(one.start - of.start, one.stop - of.start)
        for one, of in zip(inner, outer, strict=True)
    )
    return rows, cols


def _differences(old: Tensor, new: Tensor, corner: Box = np.s_[0:, 0:]) -> Box | None:
    """The box in which planes (1, C, H, W) differ, if they begin at some corner of the map."""
    changed = (old.numpy() != new.numpy()).any(axis=(0, 1))
    if not changed.any():
        return None
    lines = (
        side.start + np.flatnonzero(changed.any(axis=axis))
        for side, axis in zip(corner, (1, 0), strict=True)
    )
    rows, cols = (slice(int(one[0]), int(one[-1]) + 1) for one in lines)
    return rows, cols


class Replanning:
    """One map's plan, which is mended as the map changes. It chooses as the planner itself would.

    Attributes:
        state: The (pose, row, col) that it was last asked about.
    """

    def __init__(self, planner: Converged, size: tuple[int, ...]) -> None:
        self._planner, self._moves, self.state = planner, planner.motion.table, np.zeros(3, int)
        self._planes: list[Tensor] = []
        self._costs = torch.empty(*size, planner.poses, planner.actions + 1, dtype=torch.float64)
        self._kinds = torch.arange(size[0] * size[1], dtype=torch.int32).view(1, *size)
        self._distance, self._settled = np.zeros((planner.poses, *size)), 0.0

    @torch.inference_mode()
    def plan(self, planes: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The planner's output (A + 1,) for a map (P, H, W), in a state."""
        self.state, costs = state, self._costs.flatten(0, 1)
        if (box := self._mend_costs(torch.from_numpy(planes)[None])) is not None:
            # A route that is shorter than these meets no changed cost, before or after.
            stopping = self._costs[box][..., -1].min()
            near = self._distance[:, *_grown(box, 1)].min()
            self._settled = min(self._settled, float(stopping), near)
        table = self._planner.motion
        motion = table.next_pose, table.previous_pose, table.offset
        flat = int(np.ravel_multi_index(tuple(state), self._distance.shape))
        self._settled = _search(costs.numpy(), motion, self._distance, self._settled, flat)
        distance, states = torch.from_numpy(self._distance)[None], torch.tensor([flat])
        return self._planner.as_plans(
            advantages(costs, self._kinds, distance, states, self._moves)
        )[0].numpy()

    def _mend_costs(self, maps: Tensor) -> Box | None:
        """Returns the cells whose costs may have changed."""
        context, kept = self._planner.context_net, self._planes
        assert context is not None
        framed = walled_in(context.inputs(maps))
        rows, cols = framed.shape[2:]
        if (box := _differences(kept[0], framed) if kept else np.s_[0:rows, 0:cols]) is None:
            return None
        kept[:1] = [framed]
        for depth, (stage, reach) in enumerate(context.stages(), start=1):
            inner, window = _grown(box, reach), _grown(box, 2 * reach)
            result = stage(kept[depth - 1][:, :, *window])[:, :, *_within(inner, window)]
            if depth == len(kept):
                kept.append(result)
                continue
            # The first stage looks far, but changes little: most walls are not the nearest.
            box = (depth == 1 and _differences(kept[1][:, :, *inner], result, inner)) or inner
            kept[depth][:, :, *inner] = result

        # The frame has moved each cell by one, and a cell's costs depend on its neighbours.
        box = (
            slice(max(box[0].start - 2, 0), box[0].stop),
            slice(max(box[1].start - 2, 0), box[1].stop),
        )
        window, goals = _grown(box, 1), context.assumed_goals(maps)
        some = maps[:, :, *window]
        log_factors = context.applied(kept[-1][:, :, 1:-1, 1:-1][:, :, *window], some)
        tolls, barriers, _ = self._planner.costs_given(
            some, log_factors, None if goals is None else goals[:, *window]
        )
        self._costs[box] = (tolls.double() + barriers).unflatten(0, some.shape[2:])[
            _within(box, window)
        ]
        return box


@kernel
def _search(
    costs: np.ndarray,
    motion: tuple[np.ndarray, ...],
    distance: np.ndarray,
    settled: float,
    agent: int,
) -> float:
    """Makes distances (O, H, W) right at a state, and at those that its open moves lead to.

    Those below ``settled`` are right already. It returns the new such bound.
    """
    poses, rows, cols = distance.shape
    next_pose, back, offset = motion
    flat = distance.reshape(-1)
    pose, cell = divide(agent, rows * cols)
    wanted = [agent]
    for action in range(next_pose.shape[1]):
        row, col = cell // cols + offset[pose, action, 0], cell % cols + offset[pose, action, 1]
        if costs[cell, pose, action] < SHUT and 0 <= row < rows and 0 <= col < cols:
            wanted.append((next_pose[pose, action] * rows + row) * cols + col)
    if flat[np.array(wanted)].max() < settled:
        return settled

    for pose, cell in np.ndindex(poses, rows * cols):
        if not flat[pose * rows * cols + cell] < settled:
            flat[pose * rows * cols + cell] = costs[cell, pose, -1]
    heap, count = new_heap(flat.size), 0
    # States where stopping is as dear as a wall offer nothing, unless no other reaches the agent.
    for low, high in ((0.0, SHUT), (SHUT, np.inf)):
        for source in np.flatnonzero((low <= flat) & (flat < high)):
            count = _offer(costs, (back, offset), distance, int(source), heap, count)
        while count and heap[0][1] < high:
            furthest = 0.0
            for state in wanted:
                furthest = max(furthest, flat[state])
            if furthest < heap[0][1]:
                return heap[0][1]
            state, count = pop(heap, count)
            count = _offer(costs, (back, offset), distance, state, heap, count)
        if flat[np.array(wanted)].max() < high:
            return high
    return np.inf


@inline
def _offer(
    costs: np.ndarray,
    motion: tuple[np.ndarray, ...],
    distance: np.ndarray,
    state: int,
    heap: Heap,
    count: int,
) -> int:
    """Offers a state's distance to those that lead to it, and queues any that gain."""
    (back, offset), (_, rows, cols) = motion, distance.shape
    line, col = divide(state, cols)
    pose, row = divide(line, rows)
    for action in range(back.shape[1]):
        before = back[pose, action]
        r, c = row - offset[before, action, 0], col - offset[before, action, 1]
        if 0 <= r < rows and 0 <= c < cols:
            through = costs[r * cols + c, before, action] + distance[pose, row, col]
            if through < distance[before, r, c]:
                distance[before, r, c] = through
                count = push(heap, count, (before * rows + r) * cols + c, through)
    return count

"""The converged planner on a large map that changes a little at each step, as it does under fog.

Each stage of the nets runs again only around what has changed, and so does the search.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from agents.layers.boxes import Box
from agents.layers.mended_distances import MendedDistances
from agents.planners.context import Context
from agents.planners.encoders import walled_in

CostsGiven = Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, ...]]

_SIDES = 4
"""A box's sides are rounded up to a multiple of this. torch prepares a convolution anew for each
shape, which takes twice as long as to run it."""


class Replanning:
    """One map's plan, which is mended as the map changes.

    Args:
        context: The planner's.
        costs_given: Likewise.
        size: The map's (H, W).

    Attributes:
        state: The (pose, row, col) that it was last asked about.
    """

    def __init__(self, context: Context, costs_given: CostsGiven, size: tuple[int, ...]) -> None:
        self._context, self._stages, self._costs_given = context, context.stages(), costs_given
        self._planes: list[np.ndarray] = []
        self._whole = Box(0, 0, size[0] + 2, size[1] + 2)  # With the ring of wall.
        self._distances, self.state = MendedDistances(context.motion, size), np.zeros(3, int)

    def advantages(self, planes: np.ndarray, state: np.ndarray) -> Tensor:
        """As from the layer, (1, A + 1), for a map (P, H, W) in a state."""
        self.state, maps, context = state, walled_in(torch.from_numpy(planes)[None]), self._context
        if box := self._mend_stages(context.inputs(maps).numpy()):
            box = box.grown(1) & self._whole.grown(-1)  # A cell's costs depend on its neighbours.
            window, goals = box.grown(1).cells, context.assumed_goals(maps)
            some, outputs = maps[window], torch.from_numpy(self._planes[-1][window])
            tolls, barriers, _ = self._costs_given(
                some, context.applied(outputs, some), None if goals is None else goals[window]
            )
            costs = (tolls.double() + barriers).unflatten(0, some.shape[2:]).numpy()
            self._distances.change(box.top - 1, box.left - 1, costs[1:-1, 1:-1])
        return self._distances.advantages(*state)

    def _mend_stages(self, inputs: np.ndarray) -> Box | None:
        """Returns the cells whose outputs may have changed."""
        kept, whole = self._planes, self._whole
        if not (box := whole.around(kept[0] != inputs) if kept else whole):
            return None
        kept[:1] = [inputs]
        for depth, (stage, reach) in enumerate(self._stages, start=1):
            box, window = box.grown(reach) & whole, box.grown(2 * reach) & whole
            result = stage(torch.from_numpy(kept[depth - 1][window.cells])).numpy()
            result = result[box.within(window).cells]
            if depth == len(kept):
                kept.append(result)
                continue
            old = kept[depth][box.cells]
            if depth == 1:  # It looks far, but changes little: most walls are not the nearest.
                box = (box.around(old != result) or box).rounded(_SIDES)
            old[...] = result
        return box

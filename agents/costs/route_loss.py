"""Learning costs from routes, by maximum margin planning (Ratliff et al., 2006)."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from agents.layers.distance import distances
from gridnav_env.dynamics.motion import Motion


class Routes(NamedTuple):
    """B demonstrated routes, on M maps.

    Attributes:
        maps: Each one's map, (B,).
        starts: Its (pose, row, col), (B, 3).
        goals: Its last cell, (B, 2).
        straying: How far each cell lies from it, from 0 on it to 1, or inf to rule a cell out.
            Shape (B, H, W).
    """

    maps: np.ndarray
    starts: np.ndarray
    goals: np.ndarray
    straying: np.ndarray


def route_loss(costs: Tensor, motion: Motion, routes: Routes, margin: float) -> Tensor:
    """log(the demonstrated route's cost) − log(the cheapest route's, with straying made cheaper).

    The first is the cheapest way through the route's own cells, so a route needs no moves, and
    noise within those cells does no harm.

    Args:
        costs: Of each move out of each cell of the maps, (M, H, W, O, A). Infinity blocks.
        motion: What the moves are.
        routes: On those maps.
        margin: The share by which a cell that strays fully is cheaper.
    """
    count, straying = len(routes.maps), routes.straying
    area, each = straying[0].size, np.arange(count)
    # A route may stop only at its goal, which gets a last row of its own.
    table = pad(costs.flatten(0, 2).double(), (0, 1), value=math.inf)
    table = torch.cat([table, torch.zeros_like(table[:1])])
    kinds = (routes.maps[:, None] * area + np.arange(area)).reshape(straying.shape).astype(np.int32)
    kinds[each, *routes.goals.T] = len(table) - 1
    along = np.where(straying == 0, 1.0, math.inf)
    anywhere = np.where(straying < math.inf, 1 - margin * straying.clip(0, 1), math.inf)
    both = np.concatenate([kinds, kinds]), np.concatenate([along, anywhere])
    own_rows, ground = (torch.from_numpy(one).to(costs.device) for one in both)
    distance = distances(table, own_rows, motion.table, ground)
    shown, cheapest = distance.unflatten(0, (2, count))[:, each, *routes.starts.T]
    possible = shown.isfinite() & (shown > 0)
    return (shown[possible].log() - cheapest[possible].log()).sum().float() / count


def route_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean distance from each point of one route to the other, averaged with the reverse."""
    from scipy.spatial import KDTree

    ways = (first, second), (second, first)
    return float(np.mean([KDTree(other).query(one)[0].mean() for one, other in ways]))

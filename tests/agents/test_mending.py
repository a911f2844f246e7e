import numpy as np
import pytest
import torch

from agents.layers.advantages import definition as advantages
from agents.layers.boxes import Box
from agents.layers.distance import distances
from agents.layers.mended_distances import SHUT, MendedDistances
from gridnav_env.dynamics.motion import MOTIONS


@pytest.mark.parametrize("moves", MOTIONS)
def test_mended_distances_are_those_found_anew(moves):
    """Costs rise and fall, walls and stops come and go, and the agent is asked about anywhere."""
    rng, motion, size = np.random.default_rng(0), MOTIONS[moves], (9, 12)

    def draw(*shape):
        costs = rng.uniform(0.1, 3, (*shape, motion.poses, motion.actions + 1))
        walls = rng.random(costs.shape) < [*[0.3] * motion.actions, 0.99]
        return costs + walls * rng.uniform(1e6, 1e7, costs.shape)

    mended, costs = MendedDistances(motion, size), draw(*size)
    kinds = torch.arange(9 * 12, dtype=torch.int32).view(1, *size)
    mended.change(0, 0, costs)
    for _ in range(200):
        top, left = rng.integers(size)
        part = costs[top : top + 3, left : left + 3]
        part[:] = draw(*part.shape[:2])
        mended.change(top, left, part)
        table, state = torch.from_numpy(costs).flatten(0, 1), rng.integers(motion.poses * 9 * 12)
        anew = advantages(
            table, kinds, distances(table, kinds, motion.table), [state], motion.table
        )
        pose, row, col = np.unravel_index(state, (motion.poses, *size))
        is_exact = np.append(costs[row, col, pose, :-1] < SHUT, True)
        found = mended.advantages(pose, row, col)
        assert torch.equal(found[0, is_exact], anew[0, is_exact]) and (found >= anew).all()


def test_a_box_near_a_cell_keeps_its_shape_at_the_edge():
    assert Box.near(5, 5, 2, (20, 20)) == (3, 3, 8, 8)
    assert Box.near(0, 19, 2, (20, 20)) == (0, 15, 5, 20)
    assert Box.near(1, 9, 2, (3, 20)) == (0, 7, 3, 12)

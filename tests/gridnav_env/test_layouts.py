import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import ndimage

from gridnav_env.layouts import LAYOUTS, Layout
from gridnav_env.randomness import below
from gridnav_env.tasks.splits import SPLITS, split_of
from tests.worlds import ROOM, cell_of, make, observations, reference_distances


@given(
    size=st.tuples(st.integers(5, 22), st.integers(5, 22)),
    layout=st.sampled_from(list(LAYOUTS)),
    density=st.floats(0, 1),
    moves=st.sampled_from([4, 8]),
    corner_cutting=st.booleans(),
    split=st.sampled_from(list(SPLITS)),
    seed=st.integers(0, 2**64),
)
def test_every_task_is_bordered_and_solvable(seed, **settings):
    assume(settings["size"] != (5, 5))
    (walls, goal, agent), _ = make(**settings).reset(seed=seed)
    assert walls[[0, -1]].all() and walls[:, [0, -1]].all()
    assert goal.sum() == agent.sum() == 1
    distances = reference_distances(
        walls, cell_of(goal), settings["moves"], settings["corner_cutting"]
    )
    assert 0 < distances[cell_of(agent)] < np.inf


@pytest.mark.parametrize("layout", LAYOUTS)
def test_density_runs_from_empty_to_cluttered(layout):
    shares = [
        observations(100, layout=layout, density=d)[:, 0, 1:-1, 1:-1].mean() for d in (0, 0.3, 1)
    ]
    assert 0 == shares[0] < shares[1] < shares[2] - 0.05


@pytest.mark.parametrize(
    ("size", "share", "spread"), [(8, 0.108, 0.072), (16, 0.2, 0.113), (28, 0.207, 0.113)]
)
def test_obstacles_have_the_statistics_of_the_papers_maps(size, share, spread):
    shares = observations(2000, size=size)[:, 0, 1:-1, 1:-1].mean(axis=(1, 2))
    assert (shares.mean(), shares.std()) == pytest.approx((share, spread), abs=0.016)


@pytest.mark.parametrize("size", [15, 16, (9, 20)])
def test_mazes_are_trees_and_rooms_are_connected(size):
    for free in observations(30, size=size, layout="maze")[:, 0] == 0:
        links = (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum()
        assert ndimage.label(free)[1] == 1 and links == free.sum() - 1
    for free in observations(30, size=size, layout="rooms")[:, 0] == 0:
        assert ndimage.label(free)[1] == 1


@pytest.mark.parametrize(
    "settings",
    [
        {"size": 8},
        {"size": 9, "layout": "maze"},
        {"size": 6, "layout": "scatter"},
        {"size": (9, 14)},
        {"size": 15, "layout": "mixed"},
    ],
)
def test_splits_keep_rotations_and_mirrors_together(settings):
    for split in SPLITS:
        for walls in observations(50, split=split, **settings)[:, 0]:
            images = [np.rot90(side, turns) for side in (walls, walls.T) for turns in range(4)]
            assert {split_of(image) for image in images} == {split}


def test_split_shares():
    splits = [split_of(walls) for walls in np.random.default_rng(0).random((3000, 16, 16)) < 0.2]
    assert [splits.count(name) / 3000 for name in SPLITS] == pytest.approx(
        [0.7, 0.1, 0.2], abs=0.03
    )


@pytest.mark.parametrize(
    ("settings", "counts"),
    [
        ({"map": ROOM}, [12, 2, 4]),
        ({"size": 12, "density": 0}, [70, 10, 20]),
        ({"size": 5, "layout": "maze"}, [5, 1, 2]),
    ],
)
def test_few_maps_are_split_by_goal(settings, counts):
    goals = [
        {cell_of(seen[1]) for seen in observations(1500, split=split, **settings)}
        for split in SPLITS
    ]
    assert [len(part) for part in goals] == counts
    assert len(set.union(*goals)) == sum(counts)


def test_starts_are_uniform_over_the_goals_room():
    starts = observations(6000, map=[[0, 0, 0, 0, 1, 0, 0, 0]], goal=(0, 1))[:, 2, 0].mean(axis=0)
    assert starts == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3, 0, 0, 0, 0], abs=0.025)


def pillar(walls, rng, density):
    walls[1 + below(rng, walls.shape[0] - 2), 4] = 1


def test_a_user_can_add_a_layout(monkeypatch):
    monkeypatch.setitem(LAYOUTS, "pillar", Layout(pillar, density=1.0))
    inside = observations(20, layout="pillar")[:, 0, 1:-1, 1:-1]
    assert inside.sum() == inside[:, :, 3].sum() == 20

import math

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from gridnav_env.solvers.optimum import optimal_values, policy_values
from gridnav_env.tabular import TabularStates
from tests.worlds import ROOM, STEPS, cell_of, make, reference_distances, target


@pytest.mark.parametrize("on_collision", ["terminate", "stay"])
@pytest.mark.parametrize("corner_cutting", [False, True])
@pytest.mark.parametrize("moves", [4, 8])
@pytest.mark.parametrize("layout", ["obstacles", "mixed"])
def test_expert_agrees_with_scipy(layout, moves, corner_cutting, on_collision):
    rules = {"moves": moves, "corner_cutting": corner_cutting, "on_collision": on_collision}
    env = make(size=(11, 17), layout=layout, **rules)
    for seed in range(5):
        (walls, goal, agent), _ = env.reset(seed=seed)
        distance, optimal = env.unwrapped.expert()
        expected = reference_distances(walls, cell_of(goal), moves, corner_cutting)
        np.testing.assert_allclose(distance, expected)
        for cell in np.ndindex(walls.shape):
            for action, step in enumerate(STEPS[:: 8 // moves]):
                to = np.isfinite(expected[cell]) and target(walls, cell, step, corner_cutting)
                best = bool(to) and math.isclose(expected[to] + math.hypot(*step), expected[cell])
                assert optimal[cell][action] == best
        total, here, done = 0.0, cell_of(agent), False
        while not done:
            seen, reward, done, *_ = env.step(optimal[here].argmax())
            total, here = total + reward, cell_of(seen[2])
        assert total == pytest.approx(1 - 0.01 * expected[cell_of(agent)])


@given(
    walls=arrays(bool, st.tuples(st.integers(1, 6), st.integers(2, 6))),
    moves=st.sampled_from([4, 8]),
    corner_cutting=st.booleans(),
    actions=st.lists(st.integers(0, 7), min_size=1, max_size=12),
)
def test_simulator_agrees_with_the_rules_as_written(walls, moves, corner_cutting, actions):
    assume(not walls[0, :2].any())
    rules = {
        "moves": moves,
        "corner_cutting": corner_cutting,
        "on_collision": "stay",
        "max_steps": 99,
    }
    env, here = make(map=walls, start=(0, 0), goal=(0, 1), **rules), (0, 0)
    env.reset()
    for action in actions:
        step = STEPS[:: 8 // moves][action % moves]
        to = target(walls, here, step, corner_cutting)
        here = to or here
        seen, reward, terminated, *_ = env.step(action % moves)
        assert (cell_of(seen[2]), terminated) == (here, here == (0, 1))
        assert reward == pytest.approx(terminated - 0.01 * math.hypot(*step))
        if terminated:
            break


def sweep(table, horizon, gamma=1.0):
    values = np.zeros(len(table))
    for _ in range(horizon):
        q = [
            [
                sum(p * (r + gamma * values[to] * (not end)) for p, to, r, end in options)
                for options in row.values()
            ]
            for row in table.values()
        ]
        values = np.max(q, axis=1)
    return np.array(q)


def test_values_that_can_be_checked_by_hand():
    env = make(map=[[0, 0, 0]], start=(0, 0), goal=(0, 2), moves=4, slip=0.2).unwrapped
    env.reset()
    planes = env.simulator.maps[0]
    last = 0.8 * 0.99 + 0.2 * -1.01
    first = 0.8 * (last - 0.01) + 0.2 * -1.01
    assert optimal_values(planes, env.settings.rules, 9)[0, 0, :2] == pytest.approx([first, last])
    # With one step left, the first cell can only hope not to crash.
    teacher = policy_values(planes, env.settings.rules, 1, env.expert().optimal[None])
    assert teacher[0, 0, :2] == pytest.approx([0.8 * -0.01 + 0.2 * -1.01, last])


@pytest.mark.parametrize("moves", [8, "drive"])
@pytest.mark.parametrize("on_collision", ["terminate", "stay"])
def test_optimum_agrees_with_the_transition_table(on_collision, moves):
    env = make(
        moves=moves, map=ROOM, goal=(2, 4), slip=0.2, terrain=(3,), on_collision=on_collision
    )
    env.reset()
    planes = env.unwrapped.simulator.maps[0]
    exact = optimal_values(planes, env.unwrapped.settings.rules, 7)
    off_goal = np.broadcast_to(planes[1] == 0, exact.shape)
    np.testing.assert_allclose(
        exact[off_goal], sweep(TabularStates(env).P, 7).max(axis=1)[off_goal.ravel()]
    )


def test_transition_table_describes_the_env():
    env = TabularStates(make(map=ROOM, goal=(2, 4), slip=0.4, terrain=(3,), shaping=True))
    assert all(
        sum(p for p, *_ in options) == pytest.approx(1)
        for row in env.P.values()
        for options in row.values()
    )
    for seed in range(200):
        state, _ = env.reset(seed=seed)
        after, reward, terminated, *_ = env.step(seed % 8)
        assert (after, pytest.approx(reward), terminated) in [
            rest[1:] for rest in env.P[state][seed % 8]
        ]
    with pytest.raises(ValueError, match="fixed map and a fixed goal"):
        TabularStates(make())


def test_shaping_leaves_the_best_policy_unchanged():
    world = {"map": ROOM, "goal": (2, 4), "slip": 0.2, "shaping_gamma": 0.9}
    plain, shaped = (
        sweep(TabularStates(make(**world, shaping=on)).P, 250, 0.9) for on in (False, True)
    )
    assert np.abs(shaped - plain).max() > 0.01
    np.testing.assert_allclose(np.ptp(shaped - plain, axis=1), 0, atol=1e-9)


def drive(walls, state, action):
    """A robot's next (heading, row, col), or None if it collides."""
    heading, *cell = state
    if action < 2:
        return (heading + (-1, 1)[action]) % 4, *cell
    ahead = target(walls, cell, STEPS[2 * heading], False)
    return ahead and (heading, *ahead)


def test_driving_agrees_with_a_breadth_first_search():
    env, headings = make(size=(7, 10), layout="mixed", moves="drive", on_collision="stay"), set()
    for seed in range(12):
        seen, _ = env.reset(seed=seed)
        walls, (distance, optimal) = seen[0], env.unwrapped.expert()
        expected = np.where(seen[1], 0, np.full((4, 7, 10), np.inf))
        for steps in range(60):
            for state in map(tuple, np.argwhere(np.isinf(expected) & (walls == 0))):
                ahead = [drive(walls, state, action) for action in range(3)]
                if any(one and expected[one] == steps for one in ahead):
                    expected[state] = steps + 1
        assert np.array_equal(distance, expected)
        state, total, done = cell_of(seen[3:]), 0, False
        start = state
        while not done:
            action = optimal[state].argmax()
            seen, reward, done, *_ = env.step(action)
            state, total = drive(walls, state, action), total + reward
            assert cell_of(seen[3:]) == state and cell_of(seen[2]) == state[1:]
            assert seen[2:].sum() == 2
        assert total == pytest.approx(1 - 0.01 * expected[start])
        headings.add(start[0])
    assert len(headings) == 4

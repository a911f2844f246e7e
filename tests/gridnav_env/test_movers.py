"""Movers, against a plain restatement of their rules and a plain search through time."""

import heapq
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents import GridNavVecEnv
from gridnav_env.playing import finish
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator, Tasks
from gridnav_env.solvers.through_time import first_moves
from gridnav_env.tabular import TabularStates
from tests.worlds import STEPS, cell_of, drawn, make, observations, target

HEADINGS = STEPS[::2]
NORTH, EAST, SOUTH, WEST, WAIT = range(5)


def moved(walls, mover):
    heading, *cell = mover
    ahead = target(walls, cell, HEADINGS[heading], False)
    return (heading, *ahead) if ahead else ((heading + 2) % 4, *cell)


def meets(before, after, movers, later):
    return any(
        after == new[1:] or (after, before) == (old[1:], new[1:])
        for old, new in zip(movers, later, strict=True)
    )


def movers_in(planes):
    return [tuple(mover) for mover in np.argwhere(planes).tolist()]


def choices(walls, state, moves):
    """Each action's state, or None if it is blocked, and its length. The last waits."""
    pose, *cell = state
    if moves == "drive":
        ahead = target(walls, cell, HEADINGS[pose], False)
        states = [((pose - 1) % 4, *cell), ((pose + 1) % 4, *cell), ahead and (pose, *ahead)]
        return [(one, 1) for one in (*states, state)]
    steps = [(target(walls, cell, step, False), math.hypot(*step)) for step in STEPS[:: 8 // moves]]
    return [(to and (0, *to), length) for to, length in steps] + [(state, 1)]


def read(observation, moves, terrains=0):
    pose = observation[-4:].any(axis=(1, 2)).argmax() if moves == "drive" else 0
    movers = movers_in(observation[3 + terrains : 7 + terrains])
    return (int(pose), *cell_of(observation[2])), movers


def cheapest(walls, pits, goal, start, movers, moves, longest=150):
    """Dijkstra's algorithm on (state, time)."""
    frames, queue, seen = [movers], [(0, 0, start)], set()
    while queue:
        length, time, state = heapq.heappop(queue)
        if state[1:] == goal:
            return length
        if (time, state) not in seen and time < longest:
            seen.add((time, state))
            if len(frames) == time + 1:
                frames.append([moved(walls, mover) for mover in frames[-1]])
            for to, step in choices(walls, state, moves):
                if (
                    to
                    and not pits[to[1:]]
                    and not meets(state[1:], to[1:], *frames[time : time + 2])
                ):
                    heapq.heappush(queue, (length + step, time + 1, to))
    return math.inf


@given(
    seed=st.integers(0, 10**6),
    moves=st.sampled_from([4, 8, "drive"]),
    stays=st.booleans(),
    is_fixed=st.booleans(),
    actions=st.lists(st.integers(0, 44), min_size=25, max_size=25),
)
def test_the_simulator_keeps_to_the_rules(seed, moves, stays, is_fixed, actions):
    ground = {"map": drawn("......#.", ".#......", "....#...", "........", "#.....#.")}
    env = make(
        **ground if is_fixed else {"size": 9},
        movers=7,
        moves=moves,
        on_collision="stay" if stays else "terminate",
        collision_reward=-0.5,
        hazard_reward=-3,
    )
    seen, _ = env.reset(seed=seed)
    walls, goal, (state, movers) = seen[0], cell_of(seen[1]), read(seen, moves)
    assert len({mover[1:] for mover in movers}) == 7
    for heading, *cell in movers:
        assert not walls[*cell] and np.abs(np.subtract(cell, state[1:])).max() > 2
        assert any(target(walls, cell, HEADINGS[(heading + turn) % 4], False) for turn in (0, 2))
    for action in np.remainder(actions, env.action_space.n):
        options, later = choices(walls, state, moves), [moved(walls, mover) for mover in movers]
        assert env.unwrapped.action_masks().tolist() == [bool(to) for to, _ in options]
        to, length = options[action]
        met = meets(state[1:], (to or state)[1:], movers, later)
        arrived = bool(to) and to[1:] == goal and not met
        seen, reward, terminated, _, info = env.step(action)
        state, movers = to or state, later
        assert read(seen, moves) == (state, sorted(movers))
        assert reward == pytest.approx((-3 if met else arrived if to else -0.5) - 0.01 * length)
        assert (terminated, info["is_success"]) == (met or arrived or not (to or stays), arrived)
        if terminated:
            break


def corridor(movers, start=0, **rules):
    settings = Settings(map=np.zeros((1, 6)), goal=(0, 5), moves=4, movers=len(movers), **rules)
    maps = np.zeros((1, 2, 1, 6))
    maps[0, 1, 0, 5] = 1
    return Simulator(settings, 1, Tasks(maps, [(0, 0, start)], [movers]))


@pytest.mark.parametrize(
    ("mover", "start", "action", "reward"),
    [
        ((WEST, 0, 1), 0, EAST, -1.01),  # They swap.
        ((WEST, 0, 2), 0, EAST, -1.01),  # They end on one cell.
        ((EAST, 0, 1), 0, EAST, -0.01),  # It follows the mover.
        ((WEST, 0, 1), 0, WAIT, -1.01),
        ((EAST, 0, 5), 4, EAST, -1.01),  # The mover turns round on the goal.
        ((WEST, 0, 1), 0, NORTH, -1.01),  # A bump leaves it in the way.
    ],
)
def test_meetings(mover, start, action, reward):
    simulator = corridor([mover], start, on_collision="stay")
    simulator.step([action])
    (episode,) = simulator.episodes
    assert episode["reward"] == pytest.approx(reward) and not episode["success"]
    assert episode["terminated"] == (reward < -1)


def test_movers_wander_left_and_right_equally_and_waiting_never_slips():
    settings = Settings(map=np.zeros((9, 9)), goal=(0, 8), moves=4, movers=1, wander=0.3, slip=1)
    maps = np.zeros((4000, 2, 9, 9))
    maps[:, 1, 0, 8] = 1
    simulator = Simulator(settings, 4000, Tasks(maps, [(0, 1, 1)] * 4000, [[(NORTH, 5, 5)]] * 4000))
    simulator.seed(0)
    simulator.step([WAIT] * 4000)
    found, counts = np.unique(simulator.movers[:, 0], axis=0, return_counts=True)
    assert found.tolist() == [[NORTH, 4, 5], [EAST, 5, 6], [WEST, 5, 4]]
    assert counts / 4000 == pytest.approx([0.7, 0.15, 0.15], abs=0.02)
    assert (simulator.episodes["state"] == (0, 1, 1)).all()


@pytest.mark.parametrize(
    "rules",
    [
        {"size": 10, "movers": 14},
        {"size": 9, "movers": 4, "layout": "maze", "moves": 4},
        {"size": 9, "movers": 8, "moves": "drive"},
        {"size": 10, "movers": 10, "terrain": ("pit",)},
    ],
)
def test_every_task_can_be_solved_and_the_expert_is_exact(rules):
    env, moves, terrains = make(**rules), rules.get("moves", 8), len(rules.get("terrain", ()))
    delayed = 0
    for seed in range(25):
        (seen, info), total, ended = env.reset(seed=seed), 0, False
        (state, movers), pits = read(seen, moves, terrains), seen[3] * terrains
        task = seen[0], pits, cell_of(seen[1]), state
        best, index = cheapest(*task, movers, moves), slice(moves != "drive", None)
        assert env.unwrapped.expert().distance[state[index]] == pytest.approx(best)
        assert env.unwrapped.simulator.shortest()[0][0] == pytest.approx(best)
        delayed += best > cheapest(*task, [], moves) + 1e-6
        while not ended:
            optimal = env.unwrapped.expert().optimal[read(seen, moves, terrains)[0][index]]
            seen, reward, ended, _, info = env.step(np.flatnonzero(optimal)[-1])
            total += reward
        assert info["is_success"] and total == pytest.approx(1 - 0.01 * best)
    assert delayed >= 3


def test_the_time_limit_follows_the_route_through_time():
    """The mover must be followed down the corridor, and let past at the niche by the goal."""
    walls = np.ones((2, 14), bool)
    walls[0] = walls[1, 0] = walls[1, 12] = False
    maps = np.array([[walls, np.eye(1, 28, 13).reshape(2, 14)]])
    settings = Settings(map=walls, goal=(0, 13), moves=4, movers=1)
    task = walls, 0 * walls, (0, 13), (0, 1, 0)
    simulator = Simulator(settings, 1, Tasks(maps, [(0, 1, 0)], [[(EAST, 0, 3)]]))
    while len(simulator.live()):
        simulator.step([WAIT])
    through_time = cheapest(*task, [(EAST, 0, 3)], 4)
    assert through_time > max(16, cheapest(*task, [], 4))
    assert simulator.episodes["steps"][0] == 2 * through_time


def test_the_expert_weighs_the_risks_of_wander_and_beats_the_replanner():
    def successes(act):
        simulator = Simulator(Settings(movers=20, wander=0.2), 150)
        simulator.seed(0), simulator.reset()
        finish(simulator, lambda live: act(simulator, live))
        return simulator.episodes["success"].mean()

    def expert(game, live):
        arguments = game.maps[live], game.movers[live], game.settings.rules
        return first_moves(*arguments, game.episodes["state"][live])

    assert successes(expert) > 0.97 > 0.92 > successes(Simulator.replanner_actions) > 0.7


def test_the_replanner_keeps_off_the_cell_ahead_of_a_mover():
    live = np.arange(1)
    assert corridor([(WEST, 0, 3)], start=1).replanner_actions(live) == WAIT
    assert corridor([(WEST, 0, 2)], start=1).replanner_actions(live) == WEST
    assert corridor([(EAST, 0, 3)], start=1).replanner_actions(live) == EAST


def test_every_interface_plays_the_same_episodes():
    rules = {
        "movers": 20,
        "wander": 0.2,
        "slip": 0.1,
        "terrain": (3, "pit"),
        "on_collision": "stay",
    }
    native = gym.make_vec("GridNav-v0", 4, **rules)
    plain = gym.make_vec("GridNav-v0", 4, vectorization_mode="sync", **rules)
    batch = GridNavVecEnv(4, **rules)
    batch.seed(3)
    first = native.reset(seed=3)[0]
    assert first.shape == (4, 9, 16, 16) and (first == plain.reset(seed=3)[0]).all()
    assert (first == batch.reset()).all()
    for actions in np.random.default_rng(0).integers(9, size=(60, 4)):
        native = pickle.loads(pickle.dumps(native))
        for ours, theirs in zip(native.step(actions)[:4], plain.step(actions)[:4], strict=True):
            assert np.array_equal(ours, theirs)


def test_movers_leave_nearly_every_seed_its_map_and_its_task():
    same = (observations(300, movers=20)[:, :3] == observations(300)).all(axis=(1, 2, 3))
    assert same.mean() > 0.98


def test_movers_are_drawn():
    rules = {"map": ["S......", ".#....G"], "movers": 2}
    env, painted = make(**rules, render_mode="ansi"), make(**rules, render_mode="rgb_array")
    movers = movers_in(env.reset(seed=0)[0][3:])
    painted.reset(seed=0)
    rows, frame = env.render().split(), painted.render()
    for heading, row, col in movers:
        assert rows[row][col] == "nesw"[heading]
        assert frame[64 * row + 32, 64 * col + 32].tolist() == pytest.approx([0, 158, 115], abs=3)


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"movers": 500}, "no room for movers=500"),
        ({"movers": 190}, "no room for movers=190"),
        ({"map": ["S...G"], "movers": 3}, "no room for movers=3"),
        ({"map": ["S.....G"], "movers": 1}, "a route to the goal must remain"),
        ({"movers": 3, "view_radius": 2}, "under fog"),
        ({"wander": 0.1}, "give movers too"),
        ({"movers": -1}, "movers must be a whole number"),
        ({"movers": 3, "hazard_reward": 2}, "lower hazard_reward"),
        ({"map": ["S...#G", "....##"], "movers": 1}, "no route joins"),
    ],
)
def test_refusals(rules, words):
    with pytest.raises(ValueError, match=words):
        make(**rules)


def test_a_table_of_states_refuses_movers():
    with pytest.raises(ValueError, match="drop movers"):
        TabularStates(make(map=np.zeros((6, 6)), goal=(0, 0), movers=1))

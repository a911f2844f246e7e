import copy
import cProfile
import pstats
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy

from agents import GridNavVecEnv, VINPolicy, evaluate, load_agent, plan_route
from agents.evaluation.scores import Estimate
from agents.navigation.routes import NoRouteError
from agents.storage.agent_files import shipped_for
from tests.gridnav_env.test_maps import MOVINGAI, SCENARIO, write, write_paper_file
from tests.worlds import NE, ROOM, SE, E, N, W, make


class Script:
    """Plays the same actions in every episode."""

    def __init__(self, *actions):
        self.actions = actions

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        step = state or 0
        return np.full(np.shape(observation)[:-3], self.actions[step % len(self.actions)]), step + 1


@pytest.mark.parametrize(
    ("actions", "expected"),
    [
        (
            [E],
            {"success": 1, "shortest": 1, "excess_length": 0, "episode_return": 0.98, "regret": 0},
        ),
        ([NE, SE], {"success": 1, "shortest": 0, "excess_length": 2**0.5 - 1, "spl": 2**-0.5}),
        (
            [W],
            {
                "success": 0,
                "collision": 1,
                "timeout": 0,
                "excess_length": None,
                "regret": 1.99,
                "spl": 0,
            },
        ),
        ([E, W], {"collision": 0, "timeout": 1, "episode_return": -0.1, "optimal_return": 0.98}),
    ],
)
def test_scores_by_hand(actions, expected):
    scores = evaluate(
        Script(*actions), map=np.zeros((2, 3)), start=(1, 0), goal=(1, 2), episodes=3, shaping=True
    )
    assert {name: scores.to_json()[name] for name in expected} == pytest.approx(expected)


def test_the_optimum_is_a_crash_where_no_walk_pays():
    scores = evaluate("converged", map=np.zeros((1, 300)), start=(0, 0), goal=(0, 299), episodes=1)
    assert scores.optimal_return == pytest.approx(-1 - 0.01 * 256 / 300)


def test_a_sampling_agent_scores_the_same_twice():
    model = PPO(VINPolicy, make(size=6))
    assert evaluate(model, deterministic=False) == evaluate(model, deterministic=False)


def test_intervals():
    rate, mean = Estimate.rate(np.ones(100, bool)), Estimate.mean(np.array([1.0, 2, 3]))
    assert (rate, rate.low, rate.high) == pytest.approx((1, 0.963, 1), abs=1e-3)
    assert (mean, mean.high) == pytest.approx((2, 2 + 4.303 / 3**0.5), abs=1e-3)


def test_intervals_stay_inside_what_is_possible():
    spl, saved = (Estimate.of(name, np.array([0.6, 1]), 2) for name in ("spl", "detours_saved"))
    assert (spl.low, spl.high, saved.high) == (0, 1, 1) and saved.low < -1


def test_it_plays_the_envs_own_test_episodes():
    agent, env, returns = load_agent("vin"), make(split="test", slip=0.3), np.zeros(40)
    for index in range(40):
        (seen, _), done = env.reset(seed=5 + index), False
        while not done:
            seen, reward, terminated, truncated, _ = env.step(agent.predict(seen)[0])
            returns[index], done = returns[index] + reward, terminated or truncated
    assert evaluate(agent, episodes=40, seed=5, slip=0.3).episode_return == pytest.approx(
        returns.mean()
    )


def test_expected_return_is_the_mean_of_many_episodes():
    task = {"map": ROOM, "start": (0, 0), "goal": (2, 4), "slip": 0.2}
    scores, env = evaluate("converged", episodes=1, **task), GridNavVecEnv(50, **task)
    env.seed(0)
    mean, _ = evaluate_policy(load_agent("converged"), env, 4000)
    assert scores.expected_return == pytest.approx(mean, abs=0.05)
    assert max(scores.expected_return, scores.teacher_return) <= scores.optimal_return


def test_the_papers_rules_apply_to_its_files(tmp_path):
    walls = np.zeros((5, 5), bool)
    walls[1, 1] = True
    path = write_paper_file(tmp_path / "a.mat", walls, [(1, 0), (0, 1), (0, 2)])
    with pytest.warns(UserWarning, match="learned with corner_cutting=False"):
        evaluate("vin", tasks=path)
    assert evaluate(Script(NE, E), tasks=path).shortest == 1
    assert evaluate(Script(NE, W, E, E), tasks=path).success == 1
    assert evaluate(Script(N, E, W, E, E), tasks=path).timeout == 1


def test_a_scenario(tmp_path):
    write(tmp_path / "room.map", MOVINGAI)
    path = write(tmp_path / "a.scen", SCENARIO + "0 room.map 5 4 0 0 1 0 1\n" * 3)
    assert evaluate("converged", tasks=path).episodes == 4
    assert evaluate("converged", tasks=path, episodes=1).episode_return == pytest.approx(
        1 - 0.0482842712
    )
    with pytest.raises(ValueError, match="size has no effect on a task file"):
        evaluate("converged", tasks=path, size=8)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"moves": 4}, "moves=8.*moves=4"), ({"terrain": (2,)}, "0 kinds of terrain")],
)
def test_rules_that_cannot_work_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        evaluate("vin", **change)


def test_a_failed_route_says_whose_fault_it_is():
    with pytest.raises(NoRouteError, match="no route exists") as none:
        plan_route([[0, 0, 1, 0]], (0, 0), (0, 3))
    with pytest.raises(NoRouteError, match=r"missed a route of length 4.83.*collided") as missed:
        plan_route(ROOM, (0, 0), (2, 4), Script(SE))
    assert (none.value.exists, missed.value.exists) == (False, True)
    assert plan_route(ROOM, (0, 0), (0, 0)).to_json() == {
        "path": [(0, 0)],
        "length": 0,
        "waypoints": [(0, 0)],
    }


@pytest.mark.parametrize("name", ["vin", "converged", "converged-fog", "vin-movers", "model"])
def test_an_agent_acts_without_the_solver(name):
    """Whatever name it went by, the solver could be reached only through a call of its code."""
    stored = Path(__file__).parents[1] / "formats/agent-2-model.safetensors"
    agent = load_agent(stored if name == "model" else name)
    seen = make(**agent.settings.arguments()).reset(seed=0)[0]
    uses = (
        lambda: copy.deepcopy(agent).predict(seen),  # A copy has no plans yet.
        lambda: plan_route(ROOM, (0, 0), (2, 4), agent),
    )

    def solvers_called(use):
        use()  # Compiling reads the solvers' files, and runs none.
        with cProfile.Profile() as profile:
            use()
        files = {Path(file).stem for file, *_ in pstats.Stats(profile).stats}
        return files & {"expert", "optimum", "replanner", "through_time"}

    assert not any(map(solvers_called, uses[:1] if agent.settings.movers else uses))
    assert "expert" in solvers_called(lambda: evaluate(agent, episodes=1))


def test_one_task_is_reported_as_one():
    task = {"map": ROOM, "start": (0, 0), "goal": (2, 4)}
    model = PPO(VINPolicy, make(**task))
    scores = evaluate(model)
    assert (scores.episodes, scores.tasks, scores.unseen) == (1, 1, False)
    assert "fixed start and goal: trained on" in str(scores) and " to " not in str(scores)
    slippery = evaluate("converged", **task, slip=0.3)
    assert (slippery.episodes, slippery.tasks, slippery.unseen) == (1000, 1, True)
    assert slippery.success.high - slippery.success.low < 0.07


def test_repeated_tasks_are_no_further_evidence():
    scores = evaluate("converged", map=ROOM, goal=(2, 4))
    assert (scores.episodes, scores.tasks) == (1000, 17)
    assert scores.success.low == Estimate.rate(np.ones(17, bool)).low


@pytest.mark.parametrize(
    ("trained", "changes", "unseen"),
    [
        ({}, {}, True),
        ({}, {"split": "train"}, False),
        ({}, {"map": ROOM}, True),
        ({"map": ROOM}, {}, True),
        ({"map": ROOM}, {"split": "train"}, False),
        ({"map": ROOM}, {"size": 9}, True),
        ({"map": ROOM, "goal": (2, 4)}, {}, False),
        ({"map": ROOM, "goal": (2, 4)}, {"goal": (0, 0)}, True),
        ({"density": 0, "goal": (3, 3)}, {}, False),
    ],
)
def test_scores_say_whether_their_tasks_were_unseen(trained, changes, unseen):
    assert evaluate(PPO(VINPolicy, make(**trained)), episodes=2, **changes).unseen is unseen


@pytest.mark.parametrize(
    ("rules", "length"),
    [({}, 4), ({"corner_cutting": True}, 2 * 2**0.5), ({"moves": 4}, 4), ({"moves": "drive"}, 4)],
)
def test_the_shipped_agent_is_the_one_for_the_rules(rules, length):
    route = plan_route([[0, 0, 0], [0, 1, 0]], (1, 0), (1, 2), **rules)
    assert route.length == pytest.approx(length) and len(set(route.path)) == len(route.path)
    scores = evaluate(shipped_for(**rules), layout="mixed", size=70, episodes=30)
    assert scores.shortest == 1


def test_a_route_with_a_bump_is_not_the_shortest():
    world = {"map": ROOM, "start": (0, 0), "goal": (0, 2), "on_collision": "stay"}
    scores = evaluate(Script(N, E, E), **world)
    assert (scores.success, scores.collision, scores.shortest) == (1, 1, 0)


def test_under_slip_the_careful_optimum_gets_the_best_mark():
    world = {"map": ["...G", ".#.X", "S..."], "terrain": ["pit"], "zones": ["X"], "moves": 4}
    world |= {"on_collision": "stay", "slip": 0.2}
    careful, hasty = [1, 1, 1, 0, 0, 0, 3, 0, 0, 3, 3, 2], [1, 1, 1, 0, 0, 0, 0, 0, 0, 1, 0, 3]
    assert evaluate(torch.tensor(careful), **world).regret == pytest.approx(0, abs=1e-9)
    assert evaluate(hasty, **world).regret > 0.01
    assert evaluate(careful, **world, max_steps=14).regret > 0.04


def test_an_array_of_actions_is_marked():
    world = {"map": ["S..", ".#G"], "moves": 4}
    right, wrong = evaluate(((1, 1, 2), (0, "#", None)), **world), evaluate(np.full(6, 1), **world)
    assert (right.success, right.regret, wrong.success) == (1, 0, 0)
    assert wrong.regret == pytest.approx(2) and right.unseen is None
    with_pit = {"map": ["S..", "X#G"], "terrain": ["pit"], "zones": ["X"], "moves": 4}
    assert evaluate([1, 1, 2, np.nan, np.nan, np.nan], **with_pit).regret == 0
    for actions, rules, words in (
        (np.zeros((3, 2)), world, "of shape \\(2, 3\\)"),
        ([1, 4, 2, 0, 0, 0], world, r"from 0 to 3; got 4 at \(0, 1\)"),
        (list("EESN#G"), world, "got 'E' at"),
        ({0: 1}, world, "of shape"),
        (np.zeros(6), {"map": world["map"]}, "give moves"),
        (np.zeros((16, 16)), {}, "needs a fixed map"),
    ):
        with pytest.raises(ValueError, match=words):
            evaluate(actions, **rules)

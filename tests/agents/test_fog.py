"""Agents under fog, on a few levels, and on given tasks."""

import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO

from agents import (
    GridNavVecEnv,
    RecurrentPolicy,
    VINPolicy,
    evaluate,
    expert_demonstrations,
    load_agent,
    pretrain,
)
from agents.imitation.foresight import ForesightObjective
from agents.imitation.teachers import ExpertTeacher
from agents.planners import PLANNERS
from agents.policies.cache import plan_at
from agents.trainer import Trainer
from gridnav_env.dynamics.observations import take_apart
from gridnav_env.settings import Settings
from gridnav_env.solvers.replanner import replan
from tests.agents.test_evaluation import Script
from tests.worlds import make, observations
from train.drawing.episodes import episode_frames

FOG = {"size": 9, "view_radius": 2}


class Replanner:
    def __init__(self, **settings):
        self.rules = Settings(**settings).rules

    def predict(self, observation, **_):
        return replan(*take_apart(observation, 0), self.rules), None


@pytest.mark.parametrize("hide_goal", [False, True])
def test_the_replanner_arrives_and_is_reported_beside_the_agent(hide_goal):
    world = {"layout": "maze", "size": 15, "view_radius": 2, "hide_goal": hide_goal}
    scores = evaluate(Replanner(**world), episodes=60, **world)
    assert scores.success == scores.replanner_success == 1 and scores.detours_saved == 0
    assert scores.excess_length == pytest.approx(scores.replanner_excess_length)
    assert scores.excess_length > 0.2 and "replanner excess" in str(scores)


def test_detours_saved_by_hand():
    """The way east is a dead end, out of sight. The replanner walks 15 steps, for a shortest 9."""
    rows = ["S...#G", ".####.", "......"]
    world = {"map": rows, "view_radius": 1, "moves": 4, "max_steps": 39}
    south, east, north = 2, 1, 0
    knowing = evaluate(Script(*[south] * 2, *[east] * 5, *[north] * 2), **world)
    assert knowing.replanner_excess_length == pytest.approx(15 / 9 - 1)
    assert (knowing.detours_saved, knowing.spl) == (1, 1)
    assert (knowing.teacher_return, knowing.optimal_return) == pytest.approx((0.85, 0.91))
    assert "knows the whole map" in str(knowing) and "successes only" in str(knowing)
    assert evaluate(Script(north), **world).detours_saved == pytest.approx((15 - 39) / (15 - 9))


class Stumbling:
    def __init__(self, agent, share):
        self.agent, self.share, self.rng = agent, share, np.random.default_rng(0)

    def predict(self, observation, **_):
        actions, count = self.agent.predict(observation)[0], len(observation)
        stumbles = self.rng.random(count) < self.share
        return np.where(stumbles, self.rng.integers(8, size=count), actions), None


def test_random_moves_lower_every_score():
    agent, world = load_agent("converged-fog"), {"view_radius": 4, "layout": "rooms", "size": 21}
    found = [evaluate(Stumbling(agent, share), episodes=100, **world) for share in (0, 0.03, 0.3)]
    for name in ("success", "episode_return", "spl", "detours_saved"):
        best, middle, worst = (getattr(scores, name) for scores in found)
        assert best > middle > worst


def test_the_fog_loss_teaches_what_unseen_cells_hide():
    """In a maze, a way through unseen cells is longer than it looks."""
    settings, model = Settings(size=11, layout="maze", view_radius=2), load_agent("converged-fog")
    planner = model.policy.network.planner
    planner.context_net.forget()
    objective = ForesightObjective(planner, settings, seed=0)
    list(Trainer(planner, [(list(planner.context_net.parameters()), 1.0)], objective, 0.004, 40))
    known, _ = take_apart(observations(8, size=11, layout="maze", view_radius=2), 0)
    factors = planner.context_net.log_factors(planner.on_device(known)).mean(dim=1)
    assert factors[known[:, -1] != 0].mean() > 0.2 and not factors[known[:, -1] == 0].any()


def test_the_shipped_agent_lifts_the_fog():
    scores = evaluate("converged", view_radius=4, layout="mixed", size=21, episodes=60)
    assert scores.success == 1 and scores.excess_length < scores.replanner_excess_length + 0.1
    frames = episode_frames("converged", view_radius=4, layout="maze", size=15)
    fog = [(frame == (150, 160, 176)).all(axis=2).sum() for frame in frames]
    assert fog[0] > fog[-1] > 0
    with pytest.raises(ValueError, match="learned with view_radius=None"):
        evaluate("vin", view_radius=4)


def test_only_an_agent_that_has_learned_to_search_is_given_a_hidden_goal():
    hidden = {"view_radius": 3, "hide_goal": True, "size": 13, "episodes": 30}
    assert evaluate("converged", **hidden).success == 1
    with pytest.raises(ValueError, match="cannot search"):
        evaluate("converged-fog", **hidden)


def test_an_agent_under_fog_acts_on_its_observations_alone():
    settings = {"view_radius": 4, "size": 13, "layout": "rooms"}
    through = evaluate(load_agent("converged-fog"), env=make(**settings, split="test"), episodes=15)
    assert through.episode_return == evaluate("converged", episodes=15, **settings).episode_return


@pytest.mark.parametrize(
    ("planner", "hide_goal"), [("vin", False), ("converged", False), ("converged", True)]
)
def test_planners_learn_under_fog(planner, hide_goal, monkeypatch):
    monkeypatch.setattr(
        "agents.imitation.foresight._CELLS_A_STEP", 8 * 9 * 9
    )  # Eight maps a batch.
    model = PPO(
        VINPolicy,
        make(**FOG, hide_goal=hide_goal),
        policy_kwargs={"planner": planner},
        n_steps=64,
        seed=0,
    )
    pretrain(model, 300)
    assert evaluate(model.learn(64), episodes=60).success > 0.9


def test_the_recurrent_agent_learns_under_fog():
    model = RecurrentPPO(RecurrentPolicy, make(size=7, view_radius=2), seed=0)
    pretrain(model, 200)
    assert evaluate(model, episodes=100).success > 0.6


def test_demonstrations_under_fog_show_only_what_was_seen(tmp_path):
    data = expert_demonstrations(maps=150, starts=2, **FOG)
    env, steps = make(**FOG), np.arange(data.episode_length[0])
    task = {
        "map": data.maps[0, 0],
        "start": data.positions[0],
        "goal": np.argwhere(data.maps[0, 1])[0],
    }
    seen = [
        env.reset(options=task)[0],
        *(env.step(action)[0] for action in data.actions[steps[:-1]]),
    ]
    assert np.array_equal(data.known_maps(steps), np.array(seen)[:, [0, 1, 3]])
    data.save(tmp_path / "a.npz")
    model = PPO(VINPolicy, env, seed=0)
    pretrain(model, demonstrations=tmp_path / "a.npz", epochs=10)
    assert evaluate(model, episodes=60).success > 0.85


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_imitation_keeps_to_the_levels(planner):
    teacher = ExpertTeacher(Settings(size=20, levels=5), PLANNERS[planner].imitation, seed=0)
    met = {one[0].tobytes() for step in range(10) for one in teacher(step, step / 10).maps}
    assert met == {one[0].tobytes() for one in observations(200, size=20, levels=5)}
    data = expert_demonstrations(maps=5, held_out=0, size=20, levels=5)
    assert met == {one[0].tobytes() for one in data.maps}


def test_tasks_can_be_given_as_observations():
    tasks = observations(40, seed=3, split="test", size=11)
    given, drawn = evaluate("vin", tasks=tasks), evaluate("vin", episodes=40, seed=3, size=11)
    assert (given.episode_return, given.episodes, given.unseen) == (drawn.episode_return, 40, None)
    assert evaluate("converged", tasks=tasks, view_radius=4).replanner_success == 1
    tasks[7, 1] = 0
    with pytest.raises(ValueError, match=r"task 7 must .* one goal"):
        evaluate("vin", tasks=tasks)


def test_scores_follow_a_users_rewards():
    rewards = {"goal_reward": 10, "step_cost": 0.1, "collision_reward": -5}
    usual, own = evaluate("vin", episodes=50), evaluate("vin", episodes=50, **rewards)
    assert own.optimal_return == pytest.approx(10 * usual.optimal_return) == own.episode_return


@pytest.mark.parametrize(
    "rules",
    [
        {"view_radius": 4, "layout": "rooms"},
        {"view_radius": 2, "hide_goal": True, "max_distance": 12},
        {"view_radius": 3, "moves": "drive", "on_collision": "stay"},
    ],
)
def test_on_a_large_map_a_mended_plan_is_the_plan_made_anew(rules):
    env = GridNavVecEnv(2, size=(56, 70), max_steps=25, **rules)
    if "moves" in rules:
        options = {"planner": "converged", "context": "fog"}
        policy = PPO(VINPolicy, env, policy_kwargs=options, seed=0).policy.eval()
        torch.nn.init.normal_(policy.network.planner.context_net.last.weight, std=0.1)
    else:
        policy = load_agent(
            "converged-hidden-goal" if "hide_goal" in rules else "converged-fog"
        ).policy
    network, _, seen = policy.network, env.seed(0), env.reset()
    for step in range(32):
        maps, states = policy.planes.take_apart(seen)
        mended = network.cached_plans(maps, states)
        assert len(network._cache._notes) == 2
        with torch.no_grad():
            anew = plan_at(network.planner, maps, policy.planes.flat(states, maps)).numpy()
            if step == 10:
                network.planner.context_net.last.bias += 0.5
        matters = anew > -9  # Behind a move that is shut, the search may have stopped short.
        assert (
            mended[matters] == pytest.approx(anew[matters], abs=1e-4)
            and (mended[~matters] < -8).all()
        )
        seen, *_ = env.step(mended[:, :-1].argmax(axis=1))

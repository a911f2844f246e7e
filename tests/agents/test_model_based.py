import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env

from agents import (
    GridNavVecEnv,
    ModelBased,
    ModelPolicy,
    evaluate,
    load_agent,
    plan_route,
    save_agent,
)
from agents.layers import expectation
from agents.storage.agent_files import read_tensors, write_tensors
from agents.world_model import trees
from agents.world_model.experience import Transitions
from agents.world_model.model import WorldModel
from agents.world_model.plane_sense import PlaneSense, from_patches
from tests.agents.test_wrappers import as_floats
from tests.worlds import ROOM, STEPS, E, cell_of, make, observations, reference_distances
from train.drawing.episodes import beliefs_picture, episode_frames


def learned(env, steps, **options):
    return ModelBased(ModelPolicy, env, seed=0, **options).learn(steps)


def several(build):
    """Envs side by side, since a step in all eight costs the learner little more than in one."""
    return make_vec_env(build, 8)


@pytest.fixture(scope="module")
def model():
    return learned(GridNavVecEnv(16), 6000)


@pytest.mark.parametrize("discount", [1.0, 0.9])
@pytest.mark.parametrize("most_visits", [2**23, 10])
def test_the_kernel_equals_its_definition(monkeypatch, discount, most_visits):
    monkeypatch.setattr(expectation, "_STATES_A_CALL", most_visits)
    rng = np.random.default_rng(0)
    ways = [
        (*choice, rng.integers(2), *rng.integers(-2, 3, 2)) for choice in [*np.ndindex(2, 3)] * 3
    ]
    outcomes = np.array(sorted([*ways[1:], (0, 0, 0, 0, 0)]))
    chances = rng.dirichlet([1, 1, 1, 0.2], (20, 6))[..., :3].reshape(20, -1)
    rewards = rng.uniform(-0.2, -0.1, (20, 2, 3)) + (1 - chances.reshape(20, 2, 3, 3).sum(-1))
    failures = (1 - chances.reshape(20, 2, 3, 3).sum(-1)) / 2
    dynamics = expectation.Dynamics(outcomes, chances, rewards, failures, discount, -2.0, 0.1)
    kinds = rng.integers(20, size=(3, 6, 9), dtype=np.int32)
    plain = expectation.definition(dynamics, torch.from_numpy(kinds))
    np.testing.assert_allclose(expectation.expected_values(dynamics, kinds), plain, atol=1e-3)


def answer(tree, marks):
    return answer(tree.sides[marks[tree.feature]], marks) if tree.sides else tree.mean


def test_a_tree_finds_the_rule_and_ignores_the_noise():
    rng = np.random.default_rng(0)
    features = rng.random((3000, 12)) < 0.3
    hits = (rng.random(3000) < 0.8) & ~features[:, 2] & ~features[:, 7]
    moments = np.column_stack([np.ones(3000), hits, hits])
    tree = trees.best_tree(features, moments, trees.evidence_on_chances, np.arange(0))
    assert sorted(trees.flatten([tree])[0][:, 0]) == [-1, -1, -1, 2, 7]
    found = [answer(tree, marks) for marks in np.eye(12, dtype=int)[[0, 2, 7]]]
    assert found == [pytest.approx(0.8, abs=0.03), 0, 0]


def test_the_product_of_two_trees():
    node = trees.Node
    first = node(0, 0, (node(0, 1, (node(0.5), node(1))), node(0)))
    second = node(0, 1, (node(0, 2, (node(0.2), node(0.4))), node(0.8)))
    both = trees.product(first, second)
    found = [answer(both, marks) for marks in np.ndindex(2, 2, 2)]
    assert found == [0.1, 0.2, 0.8, 0.8, 0, 0, 0, 0] and len(trees.flatten([both])[0]) == 7


def fitted(*seen):
    """A model of one action, from (marks of the patch, next pose, cols moved, ends, times)."""
    model = WorldModel(PlaneSense(2, 2), 1, None)

    def situation(marks):
        return from_patches(np.isin(np.arange(27), marks)[None])

    for marks, pose, right, ends, times in seen:
        events = np.tile((0, 0, pose, 0, right, ends, 0), (times, 1))
        model.experience.add(
            Transitions(situation(marks).repeat(times, 0), events, np.zeros(times))
        )
    model.fit()

    def chances(*marks):
        events = map(tuple, model.rules.outcomes[:, [2, 4, 5]].tolist())
        return dict(zip(events, model.rules.predict(situation(marks))[0][0], strict=True))

    return chances


WALL_AHEAD, GOAL_NEAR = 5, 17


def test_a_rare_outcome_does_not_leak_through_a_wall():
    chances = fitted(([], 0, 1, 0, 1000), ([], 1, 1, 0, 2), ([WALL_AHEAD], 0, 0, 0, 100))
    assert chances()[1, 1, 0] == pytest.approx(2 / 1002) and chances(WALL_AHEAD)[1, 1, 0] == 0


def test_a_run_of_luck_does_not_make_a_hole_safe():
    """One try in three slips ahead, but none of eleven did with a hole there and the goal near."""
    floor = [
        ([], 0, 1, 0, 1000),
        ([], 0, 0, 0, 2000),
        ([GOAL_NEAR], 0, 1, 0, 30),
        ([GOAL_NEAR], 0, 0, 0, 60),
    ]
    hole = [([WALL_AHEAD], 0, 1, 1, 200), ([WALL_AHEAD], 0, 0, 0, 400)]
    chances = fitted(*floor, *hole, ([WALL_AHEAD, GOAL_NEAR], 0, 0, 0, 11))
    assert chances(WALL_AHEAD, GOAL_NEAR)[0, 1, 1] == pytest.approx(1 / 3, abs=0.01)


def test_a_run_of_luck_does_not_make_a_wall_safe():
    """One try in five veers back. All four did with a wall ahead and the goal near."""
    floor = [
        ([], 0, 1, 0, 4000),
        ([], 0, -1, 0, 1000),
        ([GOAL_NEAR], 0, 1, 0, 400),
        ([GOAL_NEAR], 0, -1, 0, 100),
    ]
    wall = [([WALL_AHEAD], 0, 0, 1, 160), ([WALL_AHEAD], 0, -1, 0, 40)]
    chances = fitted(*floor, *wall, ([WALL_AHEAD, GOAL_NEAR], 0, -1, 0, 4))
    assert chances(WALL_AHEAD)[0, 0, 1] == pytest.approx(0.8, abs=0.01)
    assert chances(WALL_AHEAD, GOAL_NEAR)[0, -1, 0] <= 0.21


@pytest.mark.parametrize(
    "world",
    [
        {},
        {"step_cost": 0, "collision_reward": 0},
        {"moves": "drive"},
        {"on_collision": "stay", "slip": 0.55},
    ],
)
def test_what_it_learned_under_slip_gives_routes_on_a_sure_floor(world):
    """In a maze, the best thing to do under slip is to give up."""
    model = learned(GridNavVecEnv(16, size=10, **{"slip": 0.2} | world), 20_000)
    for walls, goal, start in observations(5, layout="maze", size=41):
        route = plan_route(walls, cell_of(start), cell_of(goal), model)
        assert route.length == reference_distances(walls, cell_of(goal))[cell_of(start)]


def test_the_worth_of_walking_in_circles_is_not_waited_for():
    there_and_back = np.array([(0, 0, 0, 0, 1), (0, 1, 0, 0, -1)])
    dynamics = expectation.Dynamics(
        there_and_back, np.ones((1, 2)), *np.zeros((2, 1, 1, 2)), 1 - 1e-9, -1.0, 0.0
    )
    values = expectation.expected_values(dynamics, np.zeros((1, 1, 2), np.int32))[..., -1]
    assert ((values > -1) & (values < -0.99)).all()


def test_it_takes_shortest_paths_on_maps_of_any_size(model):
    assert evaluate(model).shortest > 0.99
    large = evaluate(model, layout="maze", size=127, episodes=10)
    assert large.success == large.shortest == 1
    assert plan_route(ROOM, (0, 0), (2, 4), model).length == pytest.approx(2 + 8**0.5)


class Corridor(gym.Env):
    """An exit worth 0.8, a goal worth 1 and a pit worth -1, at 0.1 a step."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, *lines, rows=1):
        self.lines, self.rows = lines, rows
        self.observation_space = gym.spaces.MultiBinary((5, rows, len(lines[0])))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.line = self.np_random.choice(self.lines)
        self.at = self.line.index("S")
        return self.observe(), {}

    def step(self, action):
        self.at = np.clip(self.at + 2 * action - 1, 0, len(self.line) - 1)
        prize = {"E": 0.8, "G": 1, "P": -1}.get(self.line[self.at], 0)
        return self.observe(), prize - 0.1, prize != 0, False, {}

    def observe(self):
        planes = np.zeros(self.observation_space.shape, np.int8)
        planes[0, 1:] = planes[2, 0, self.at] = 1
        planes[[1, 3, 4], 0] = [[cell == mark for cell in self.line] for mark in "GEP"]
        return planes


def test_endings_are_chosen_by_their_returns_whatever_the_area():
    lines = [f"{west}...S...{east}" for west in "EGP" for east in "EGP"]
    model = learned(gym.wrappers.TimeLimit(Corridor(*lines), 30), 2000)
    expected = {
        "E.S.....G": 0.6,
        "E.S..G": 0.7,
        f"PS{'.' * 99}G": -9,
        f"E{'.' * 50}S{'.' * 55}G": -4.3,
    }
    for line, total in expected.items():
        for rows in (1, 40):
            scores = evaluate(model, env=Corridor(line, rows=rows), episodes=1)
            assert scores.episode_return == pytest.approx(total)


@pytest.mark.parametrize("world", [{"slip": 0.1}, {"collision_reward": 0}, {"step_cost": 0}])
def test_a_long_walk_is_no_reason_to_crash(world):
    model = learned(GridNavVecEnv(32, size=8, **world), 12_000)
    scores = evaluate(
        model, size=(9, 900), density=0, start=(4, 4), goal=(4, 895), step_cost=None, episodes=5
    )
    assert scores.success == 1


def test_it_believes_the_true_rules(model):
    for belief, step in zip(model.policy.beliefs(), STEPS, strict=True):
        (usual,) = belief.usual
        assert usual == (1, 0, step, False, pytest.approx(-0.01 * np.hypot(*step)))
        walls = {cell for plane, cell in belief.exceptions if plane == 0}
        assert walls == {step, (step[0], 0), (0, step[1])} - {(0, 0)}
        assert belief.exceptions[1, step][0].reward == pytest.approx(1 + usual.reward)
    assert episode_frames(model, last_only=True)[0].shape[1] > 1400
    assert beliefs_picture("vin") is None


class Shuffled(gym.ActionWrapper):
    """Nine actions in another order, one of them twice."""

    action_space = gym.spaces.Discrete(9)

    def action(self, action):
        return [5, 2, 7, 0, 3, 6, 1, 4, 2][action] % self.env.action_space.n


@pytest.mark.parametrize("moves", [8, "drive"])
def test_it_is_told_nothing(moves):
    def world(**split):
        return as_floats(Shuffled(make(moves=moves, **split)))

    model = learned(several(world), 6000)
    assert evaluate(model, env=world(split="test"), episodes=100).shortest > 0.97


@pytest.mark.parametrize("world", [{"slip": 0.2}, {"terrain": (3, 8)}], ids=["slip", "terrain"])
def test_it_nears_the_optimum_where_the_teacher_is_wrong(world):
    scores = evaluate(learned(GridNavVecEnv(64, size=10, **world), 25_000), episodes=300)
    assert scores.regret < 0.08 * (scores.optimal_return - scores.teacher_return)


def test_learning_goes_on_after_saving(tmp_path):
    env = make_vec_env(lambda: make(moves="drive", size=8), 2)
    scoring = EvalCallback(GridNavVecEnv(1, moves="drive", size=8), eval_freq=200, verbose=0)
    model = ModelBased(ModelPolicy, env, seed=0).learn(1000, scoring)
    assert scoring.best_mean_reward > 0.5
    model.save(tmp_path / "model")
    seen, loaded = observations(30, moves="drive"), ModelBased.load(tmp_path / "model")
    assert (loaded.predict(seen)[0] == model.predict(seen)[0]).all()
    further = ModelBased.load(tmp_path / "model", env).learn(500, reset_num_timesteps=False)
    assert further.policy.model.experience.moments[:, 0].sum() == 1500


def test_damaged_trees_are_refused(model, tmp_path):
    path = save_agent(model, tmp_path)
    weights, header = read_tensors(path)
    weights["model.rules.links"][0] = torch.tensor([3, 0, 1, 10**6])
    write_tensors(path, weights, header)
    with pytest.raises(ValueError, match="trees are damaged"):
        load_agent(path)


def test_a_plan_is_dropped_when_the_rules_change(model):
    seen, blank = observations(50), ModelBased(ModelPolicy, make())
    assert (blank.predict(seen)[0] != model.predict(seen)[0]).any()
    blank.policy.load_state_dict(model.policy.state_dict())
    assert (blank.predict(seen)[0] == model.predict(seen)[0]).all()


def test_an_untrained_model_acts():
    assert ModelBased(ModelPolicy, make()).predict(observations(3))[0].shape == (3,)


class Jumpy(gym.Wrapper):
    """Going east from the second column throws the agent to the far end, at a price."""

    def step(self, action):
        state = self.unwrapped.simulator.episodes["state"][0]
        if action == E and state[2] == 1:
            state[2] = 7
        return self.env.step(action)


def test_a_jump_that_no_patch_explains_does_no_harm():
    model = learned(several(lambda: Jumpy(make(size=10))), 4000)
    assert evaluate(model, env=make(size=10, split="test"), episodes=50).success > 0.9


class Trapdoors(gym.Wrapper):
    """Terrain throws the agent to the far side of the room."""

    def step(self, action):
        observation, *rest = self.env.step(action)
        if (observation[2] & observation[3]).any() and not rest[1]:
            _, col = cell_of(observation[2])
            self.unwrapped.simulator.episodes["state"][0, 2] = (col + 4) % 10 + 1
            observation = self.unwrapped.simulator.observe()[0]
        return observation, *rest


def test_a_jump_is_not_taken_for_a_cheap_way_to_stop_paying(tmp_path):
    def world():
        room = make(size=12, density=0, terrain=(1,), on_collision="stay")
        return Trapdoors(gym.wrappers.TransformReward(room, lambda _: -1.0))

    agent = load_agent(save_agent(learned(several(world), 4000), tmp_path))
    seen = np.zeros((4, 12, 12), np.int8)
    seen[0], seen[0, 1:-1, 1:-1] = 1, 0
    seen[1, 5, 10] = seen[2, 5, 3] = seen[3, 5, 2] = 1
    assert STEPS[agent.predict(seen)[0]][1] == 1


@pytest.mark.parametrize("reward", [np.nan, -np.inf])
def test_rewards_must_be_finite(reward):
    with pytest.raises(ValueError, match="rewards must be finite"):
        learned(gym.wrappers.TransformReward(make(), lambda _: reward), 10)

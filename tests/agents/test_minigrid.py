import copy
import warnings

import gymnasium as gym
import minigrid  # noqa: F401
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from minigrid.core.world_object import Key
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper, ViewSizeWrapper
from stable_baselines3.common.env_util import make_vec_env

from agents import ModelBased, ModelPolicy, evaluate, load_agent, save_agent
from agents.algorithms.model_based import LearnedLittleWarning
from gridnav_env.wrappers import MinigridPlanes, ViewOnly
from tests.agents.test_model_based import learned, several
from tests.worlds import STEPS
from train.notebook import show_episode


def stock(name, **arguments):
    return gym.make(f"MiniGrid-{name}-v0", **arguments)


def planes(name):
    return MinigridPlanes(stock(name))


@pytest.fixture(scope="module")
def model():
    with warnings.catch_warnings(action="error", category=LearnedLittleWarning):
        return learned(stock("KeyCorridorS3R3"), 4000)


def test_it_solves_a_stock_task_and_a_larger_one(model):
    scores = evaluate(model, episodes=30)
    assert scores.success == 1 and scores.episode_return > 0.82
    assert "KeyCorridorS3R3" in scores.scored and "positive reward" in scores.scored
    assert evaluate(model, env="MiniGrid-KeyCorridorS5R3-v0", episodes=10).success == 1


def test_it_says_its_rules_in_minigrids_words(model):
    lines = model.rules().splitlines()
    assert "left: it turns left" in lines and len(lines) < 20
    (unlocks,) = (line for line in lines if "facing door in state locked" in line)
    assert "carrying" in unlocks and unlocks.endswith("its state becomes open")
    assert model.surprise < 0.02 and not model.diagnosis()


class Disguised(gym.Env):
    """Minigrid out of reach, with its actions, kinds, colours and states in another order."""

    def __init__(self, name, seed=0):
        env, rng = stock(name), np.random.default_rng(seed)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        actions, kinds = rng.permutation(7), np.r_[0, 1, 20 + rng.permutation(9)]
        tables = kinds, rng.permutation(6), rng.permutation(3)

        def disguise(seen, *rest):
            image = np.stack([table[seen["image"][..., i]] for i, table in enumerate(tables)], -1)
            return seen | {"image": image.astype(np.uint8)}, *rest

        self.reset = lambda seed=None, options=None: disguise(*env.reset(seed=seed))
        self.step = lambda action: disguise(*env.step(actions[action]))


@pytest.mark.parametrize("name", ["BlockedUnlockPickup", "LavaCrossingS9N2"])
def test_it_knows_only_the_format_of_a_view(name):
    model = learned(Disguised(name), 2500)
    assert evaluate(model, env=Disguised(name), episodes=20, seed=10**6).success == 1
    assert "action " in model.rules() and "door" not in model.rules()
    with pytest.raises(ValueError, match="--env ID"):
        evaluate(model)


class WrongKeyFirst(gym.Wrapper):
    """DoorKey, with a key that opens nothing already in the agent's hand."""

    def reset(self, **arguments):
        _, info = self.env.reset(**arguments)
        self.unwrapped.carrying = Key("red")
        return self.unwrapped.gen_obs(), info


def test_a_step_that_goes_against_the_model_is_not_repeated():
    """No door has met a wrong key, so it believes that any key opens any door."""
    model = learned(stock("DoorKey-6x6"), 1500)
    assert evaluate(model, env=WrongKeyFirst(stock("DoorKey-8x8")), episodes=10).success == 1


@pytest.mark.parametrize("room", ["8x8", "Random-5x5"])
def test_it_learns_what_moves_by_itself(room):
    """In the smaller room no ball is ever out of reach."""
    model = learned(stock(f"Dynamic-Obstacles-{room}"), 2000)
    assert evaluate(model, episodes=30).success > 0.9
    assert "ball changes by itself" in model.rules()


def test_its_memory_travels_in_the_state_alone(model):
    def actions(seeds):
        envs, states = [stock("KeyCorridorS3R3") for _ in seeds], [None] * len(seeds)
        seen, taken = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)], []
        for _ in range(15):
            for i, env in enumerate(envs):
                model.predict(seen[i], states[i])  # Asking twice changes nothing.
                action, states[i] = model.predict(seen[i], states[i])
                seen[i] = env.step(action)[0]
                taken.append(int(action))
        return taken

    assert actions([1, 2])[::2] == actions([1]) != actions([2])


def test_it_plays_and_learns_in_vector_envs(model):
    batch = make_vec_env(lambda: ViewOnly(stock("KeyCorridorS3R3")), 3)
    assert evaluate(model, env=batch, episodes=9).success == 1
    small = make_vec_env(lambda: ViewOnly(ViewSizeWrapper(stock("DoorKey-5x5"), 5)), 3)
    assert evaluate(learned(small, 2000), env=small, episodes=9).success == 1


def test_it_is_stored_whole(model, tmp_path):
    model.save(tmp_path / "model")
    further = ModelBased.load(tmp_path / "model", stock("KeyCorridorS3R3"))
    told = save_agent(ModelBased.load(tmp_path / "model"), tmp_path, env=stock("KeyCorridorS3R3"))
    for other in (further, load_agent(told)):
        assert other.rules() == model.rules()
        assert evaluate(other, episodes=5) == evaluate(model, episodes=5)
    before = copy.deepcopy(further.policy.model.rules.counts).sum()
    assert further.learn(200, reset_num_timesteps=False).policy.model.rules.counts.sum() > before


def test_an_env_with_arguments_of_its_own_is_not_made_again_without_them():
    with pytest.raises(ValueError, match="env=env"):
        evaluate(ModelBased(ModelPolicy, stock("DoorKey-5x5", max_steps=7)))


def test_an_episode_is_drawn_beside_the_map_that_it_builds(model):
    frames = show_episode(model).frames
    assert len({frame.shape for frame in frames}) == 1 and 10 < len(frames) <= 60
    env, board = np.split(np.array(frames), 2, axis=2)
    assert (env[0] != env[-1]).any() and (board[0] != board[-1]).any()
    assert (show_episode(model, last_only=True).frames[0] == frames[-1]).all()
    with pytest.raises(ValueError, match="rgb_array"):
        show_episode(model, env=stock("Unlock"))


def test_a_run_with_no_reward_says_so():
    with pytest.warns(LearnedLittleWarning, match="never been rewarded"):
        learned(stock("KeyCorridorS6R3"), 30)


@pytest.mark.parametrize("env", [gym.make("CartPole-v1"), ImgObsWrapper(stock("Unlock"))])
def test_an_env_that_it_cannot_take_is_refused(env):
    with pytest.raises(ValueError, match=r"image .* and direction; or binary planes"):
        ModelBased(ModelPolicy, env)


def test_a_whole_grid_is_not_taken_for_a_view():
    with pytest.raises(ValueError, match="remove FullyObsWrapper"):
        ModelBased(ModelPolicy, FullyObsWrapper(stock("FourRooms")))


@pytest.mark.parametrize(
    ("name", "steps", "larger"),
    [
        ("LavaCrossingS9N2", 4000, "LavaCrossingS11N5"),
        ("DoorKey-6x6", 8000, "DoorKey-16x16"),
        ("MultiRoom-N4-S5", 4000, "MultiRoom-N6"),
    ],
)
def test_it_solves_minigrid_as_planes(tmp_path, name, steps, larger):
    path = save_agent(learned(several(lambda: planes(name)), steps), tmp_path)
    for task in (name, larger):
        assert evaluate(path, env=planes(task), episodes=10, seed=10**6).success == 1
    with pytest.raises(ValueError, match="env=env"):
        evaluate(path)


@pytest.mark.parametrize(
    ("name", "shape", "actions"),
    [
        ("Empty-Random-6x6", (8, 6, 6), 3),
        ("FourRooms", (8, 19, 19), 3),
        ("SimpleCrossingS9N1", (8, 9, 9), 3),
        ("LavaGapS5", (8, 5, 5), 3),
        ("DistShift1", (8, 7, 9), 3),
        ("MultiRoom-N2-S4", (12, 25, 25), 4),
        ("DoorKey-5x5", (21, 5, 5), 5),
    ],
)
@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_minigrid_as_planes(name, shape, actions):
    env = planes(name)
    check_env(env, skip_render_check=True)
    seen, _ = env.reset(seed=0)
    assert (seen.shape, env.action_space.n) == (shape, actions)
    world = env.unwrapped
    (col, row), (right, down) = world.agent_pos, world.dir_vec
    assert seen[2, row, col] == 1 and seen[-env.poses :].sum() == 1
    assert STEPS[2 * seen[-env.poses :, row, col].argmax()] == (down, right)
    assert (seen[0] == (world.grid.encode()[..., 0].T == 2)).all()


@pytest.mark.parametrize("name", ["MiniGrid-KeyCorridorS3R1-v0", "CartPole-v1"])
def test_other_tasks_are_refused_by_name(name):
    with pytest.raises(ValueError, match=f"DoorKey; got {name}"):
        MinigridPlanes(gym.make(name))

"""Stock tools, unchanged."""

import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
import torch
from sb3_contrib import TRPO, MaskablePPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import (
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
    VecVideoRecorder,
)

from agents import (
    REINFORCE,
    SARSA,
    GridNavVecEnv,
    MaskableVINPolicy,
    QActorCritic,
    TablePolicy,
    TabularQLearning,
    TabularSARSA,
    VINPolicy,
    VINQPolicy,
    evaluate,
    load_agent,
    pretrain,
    save_agent,
)
from tests.worlds import ROOM, make, observations


@pytest.mark.parametrize(("method", "workers"), [("fork", 2), ("forkserver", 1), ("spawn", 1)])
def test_subprocess_workers(method, workers):
    load_agent("vin").predict(observations(64))  # Threads have run before the fork.
    options = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": method}}
    env = make_vec_env("gridnav_env:GridNav-v0", workers, seed=4, **options)
    assert (env.reset() == observations(workers, seed=4)).all()
    model = A2C(VINPolicy, env)
    pretrain(model, 2)
    assert model.learn(40).num_timesteps == 40
    env.close()


def test_gymnasiums_async_env_and_statistics():
    returns = []
    for mode in ("async", "vector_entry_point"):
        env = gym.wrappers.vector.RecordEpisodeStatistics(gym.make_vec("GridNav-v0", 2, mode))
        env.reset(seed=0)
        for _ in range(40):
            env.step(np.array([0, 3]))
        returns.append(list(env.return_queue))
        env.close()
    assert returns[0] == returns[1] and len(returns[0]) > 4


def test_callbacks_and_reward_normalisation(tmp_path):
    env, held_out = (
        VecNormalize(GridNavVecEnv(4, size=8, split=split), norm_obs=False)
        for split in ("train", "validation")
    )
    model = PPO(VINPolicy, env, n_steps=32, n_epochs=1, seed=0)
    pretrain(model, 200)
    scoring = EvalCallback(held_out, eval_freq=32, n_eval_episodes=20, log_path=tmp_path, verbose=0)
    model.learn(256, [scoring, CheckpointCallback(64, str(tmp_path))])
    assert np.load(tmp_path / "evaluations.npz")["successes"].mean() > 0.9
    assert (
        evaluate_policy(
            PPO.load(tmp_path / "rl_model_256_steps.zip"), GridNavVecEnv(4, size=8), 40
        )[0]
        > 0.8
    )


LOADING = """
import numpy
from stable_baselines3 import DQN, PPO
for model in (PPO.load("PPO"), DQN.load("DQN")):
    actions, _ = model.predict(numpy.load("seen.npy"), deterministic=True)
    print(actions.tolist(), model.policy.optimizer.param_groups[0]["eps"])
"""


def test_sb3s_save_and_load_in_a_new_process(tmp_path):
    options, seen, expected = {"policy_kwargs": {"iterations": 7}, "seed": 0}, observations(20), []
    for model in (
        PPO(VINPolicy, make(size=8), **options),
        DQN(VINQPolicy, make(size=8), buffer_size=10, **options),
    ):
        pretrain(model, 200)
        model.save(tmp_path / type(model).__name__)
        actions, _ = model.predict(seen, deterministic=True)
        epsilon = model.policy.optimizer.param_groups[0]["eps"]
        assert epsilon > 2e-5
        expected.append(f"{actions.tolist()} {epsilon}")
        model.policy.save(tmp_path / "policy")
        assert type(model.policy).load(tmp_path / "policy").blueprint["iterations"] == 7
    np.save(tmp_path / "seen.npy", seen)
    (tmp_path / "train.py").write_text("raise SystemExit('agents must not import train')")
    out = subprocess.check_output([sys.executable, "-c", LOADING], cwd=tmp_path, text=True)
    assert out.splitlines() == expected


@pytest.mark.parametrize("planner", ["vin", "converged"])
def test_trpo_moves_the_planner(planner):
    model = TRPO(
        VINPolicy, GridNavVecEnv(16, size=7), n_steps=16, policy_kwargs={"planner": planner}, seed=0
    )
    weights = list(model.policy.network.planner.parameters())
    before = [weight.detach().clone() for weight in weights]
    model.learn(512)
    assert (
        sum(not torch.equal(*pair) for pair in zip(before, weights, strict=True))
        >= len(weights) - 1
    )


@pytest.mark.parametrize("build", [make, lambda: GridNavVecEnv(4)])
def test_maskable_ppo_never_collides(build):
    model = MaskablePPO("MlpPolicy", build(), n_steps=128, n_epochs=1, seed=0).learn(128)
    assert model.rollout_buffer.rewards.min() > -1
    assert evaluate(model, episodes=20).collision == 0


def test_an_mlp_learns_one_map():
    env = GridNavVecEnv(64, map=ROOM, goal=(2, 4))
    model = PPO("MlpPolicy", env, 0.003, n_steps=16, batch_size=256, n_epochs=4, seed=0)
    assert evaluate(model.learn(30_000), episodes=50).success > 0.9


def test_video_recorders(tmp_path):
    env = gym.wrappers.RecordVideo(make(size=8, render_mode="rgb_array"), str(tmp_path / "gym"))
    env.reset(seed=0), env.step(0), env.close()
    batch = GridNavVecEnv(2, size=8, render_mode="rgb_array")
    recorder = VecVideoRecorder(
        batch, str(tmp_path / "sb3"), lambda step: step == 0, video_length=3
    )
    recorder.reset(), recorder.step(np.array([0, 1])), recorder.close()
    assert [path.stat().st_size > 1000 for path in tmp_path.glob("*/*.mp4")] == [True, True]


def test_float_observations_go_through_stock_wrappers():
    env = VecFrameStack(VecNormalize(GridNavVecEnv(2, size=6, observation="float")), 2)
    assert PPO("MlpPolicy", env, n_steps=32).learn(64).num_timesteps == 64
    single = gym.wrappers.NormalizeObservation(make(observation="float"))
    assert single.reset(seed=0)[0].dtype == np.float32
    assert evaluate("vin", env=make(observation="float"), episodes=20).success == 1


def test_minari_records_infos(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, agent = minari.DataCollector(make(size=8), record_infos=True), load_agent("vin")
    (seen, _), done = env.reset(seed=1), False
    while not done:
        seen, _, done, *_ = env.step(np.int64(agent.predict(seen)[0]))
    with warnings.catch_warnings(action="ignore"):
        (episode,) = env.create_dataset("gridnav/test-v0")
    assert episode.infos["is_success"].tolist() == [False] * len(episode) + [True]


def test_a_maskable_vin_never_collides(tmp_path):
    model = MaskablePPO(MaskableVINPolicy, GridNavVecEnv(4, size=8), n_steps=64, n_epochs=1, seed=0)
    assert model.learn(256).rollout_buffer.rewards.min() > -1
    assert evaluate(save_agent(model, tmp_path), episodes=50).collision == 0
    pretrain(model, 200)
    model.save(tmp_path / "model")
    assert evaluate(MaskablePPO.load(tmp_path / "model"), size=8, episodes=50).success > 0.95


def test_masks_can_be_sampled_from():
    env = make(map=ROOM, start=(0, 1), goal=(2, 4))
    env.reset()
    assert {env.action_space.sample(env.unwrapped.action_masks()) for _ in range(50)} == {2, 6}
    batch = gym.make_vec("GridNav-v0", 50, map=ROOM, start=(0, 1), goal=(2, 4))
    batch.reset()
    assert set(batch.action_space.sample(batch.action_masks())) == {2, 6}


@pytest.mark.parametrize("algorithm", [REINFORCE, SARSA, QActorCritic])
def test_our_algorithms_take_an_mlp_on_any_env_and_log_as_ppo_does(algorithm, capsys, tmp_path):
    def lake():
        return gym.make("FrozenLake-v1", desc=["SFF", "FHF", "FFG"], is_slippery=False)

    model = algorithm(
        "MlpPolicy", make_vec_env(lake, 8), learning_rate=0.005, gamma=0.9, seed=0, verbose=1
    )
    model.learn(8 * 2048).save(tmp_path / "model")
    assert capsys.readouterr().out.count("ep_rew_mean") >= 7
    assert evaluate(algorithm.load(tmp_path / "model"), env=lake(), episodes=1).episode_return == 1
    assert algorithm("MlpPolicy", "CartPole-v1").learn(200).num_timesteps >= 200


def test_cliff_walking_gives_the_books_figure(tmp_path):
    """Sutton and Barto, example 6.6: Q-learning finds the edge, and at times falls off."""
    found = {}
    for algorithm, rate in ((TabularQLearning, 0.5), (TabularSARSA, 0.1)):
        env = make_vec_env("CliffWalking-v1", 8)
        model = algorithm(TablePolicy, env, rate, gamma=1, seed=0).learn(40_000)
        model.policy.save(tmp_path / "table")
        for agent in (TablePolicy.load(tmp_path / "table"), save_agent(model, tmp_path)):
            greedy = evaluate(agent, env=gym.make("CliffWalking-v1"), episodes=1).episode_return
            found[algorithm] = greedy, np.mean([one["r"] for one in model.ep_info_buffer])
    assert found[TabularQLearning][0] == -13 and found[TabularSARSA][0] in (-15, -17)
    assert found[TabularQLearning][1] < -35 < found[TabularSARSA][1]


def test_dqn_explores_at_another_size():
    model = DQN(VINQPolicy, make(size=6), buffer_size=10)
    model.exploration_rate, seen = 1, observations(3, size=9)
    assert (model.predict(seen)[0].shape, model.predict(seen[0])[0].shape) == ((3,), ())


@pytest.mark.parametrize("build", [make, lambda: gym.make_vec("GridNav-v0", 3)])
def test_an_unseeded_env_is_replayed_by_its_seed(build):
    env = build()
    assert (env.reset()[0] == build().reset(seed=env.np_random_seed)[0]).all()


def test_rl_zoo_trains_from_our_entry(tmp_path):
    entry = Path(__file__).parents[2] / "docs/examples/rl_zoo.yml"
    flags = "--algo ppo --env GridNav-v0 --gym-packages gridnav_env -n 2048 --eval-freq -1"
    command = [sys.executable, "-m", "rl_zoo3.train", *flags.split(), "--conf-file", entry]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    (path,) = tmp_path.glob("logs/ppo/*/GridNav-v0.zip")
    code = (  # Loading it imports RL Zoo, which patches Gymnasium for the whole process.
        "import agents, sys, gymnasium as gym; from stable_baselines3 import PPO;"
        "PPO.load(sys.argv[1]); env = gym.make('GridNav-v0', max_episode_steps=2);"
        "model = PPO.load(sys.argv[1], env);"
        "print(type(model.policy).__name__, agents.evaluate(model, episodes=50).success < 0.3)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path]).split()[-2:] == [
        b"VINPolicy",
        b"True",
    ]

"""The env against its peers. Actions are random, so resets onto new maps dominate."""

import subprocess
import sys
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import GridNavVecEnv
from benchmarks.timing import Race, Work, race

MINIGRID = "minigrid:MiniGrid-Empty-16x16-v0"


def stepping(env: gym.Env, steps: int, render: bool = False) -> Work:
    actions = np.random.default_rng(0).integers(env.action_space.n, size=steps).tolist()
    env.reset(seed=0)

    def work() -> None:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
            if render:
                env.render()

    return work


def stepping_together(env: Any, actions: int, steps: int, count: int = 256) -> Work:
    batches = np.random.default_rng(0).integers(actions, size=(steps, count))
    env.reset()

    def work() -> None:
        for batch in batches:
            env.step(batch)

    return work


def launching(*arguments: str) -> Work:
    return lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True)


def races() -> Iterator[Race]:
    import envpool

    ours, theirs = stepping(gym.make("GridNav-v0"), 50_000), stepping(gym.make(MINIGRID), 10_000)
    yield race("`gym.make`, a step", ours, "Minigrid Empty-16x16", theirs, (50_000, 10_000))

    alone, among = (stepping(gym.make("GridNav-v0", movers=count), 50_000) for count in (0, 20))
    yield race("a step among 20 movers", among, "no movers", alone, (50_000, 50_000))
    alone, among = (
        stepping_together(gym.make_vec("GridNav-v0", 256, movers=count), 8 + bool(count), 400)
        for count in (0, 20)
    )
    yield race("the same in `gym.make_vec`", among, "no movers", alone, (256 * 400,) * 2)

    clear, foggy = (
        stepping(
            gym.make("GridNav-v0", size=31, layout="rooms", on_collision="stay", **fog), 50_000
        )
        for fog in ({}, {"view_radius": 4})
    )
    yield race("a step under fog, rooms at 31", foggy, "no fog", clear, (50_000, 50_000))

    pool = envpool.make_gymnasium("MiniGrid-FourRooms-v0", num_envs=256)
    ours = stepping_together(gym.make_vec("GridNav-v0", 256), 8, 2000)
    theirs = stepping_together(pool, pool.action_space.n, 200)
    yield race(
        "`gym.make_vec`, 256 envs, a step", ours, "EnvPool FourRooms", theirs, (512_000, 51_200)
    )

    ours = stepping_together(GridNavVecEnv(256), 8, 1000)
    theirs = stepping_together(DummyVecEnv([lambda: gym.make("GridNav-v0")] * 256), 8, 100)
    yield race("`GridNavVecEnv(256)`, a step", ours, "`DummyVecEnv`", theirs, (256_000, 25_600))

    drawn = [gym.make(name, render_mode="rgb_array") for name in ("GridNav-v0", MINIGRID)]
    ours, theirs = (stepping(env, 200, render=True) for env in drawn)
    assert drawn[0].render().shape == drawn[1].render().shape
    yield race("a 512×512 `rgb_array` frame", ours, "Minigrid", theirs, (200, 200))

    code = "import gymnasium; gymnasium.make({!r}).reset()".format
    ours, theirs = (launching("-c", code(name)) for name in ("gridnav_env:GridNav-v0", MINIGRID))
    yield race("import and first `reset`", ours, "Minigrid", theirs)
    yield race(
        "`gridnav --help`",
        launching("-m", "train", "--help"),
        "`python -c pass`",
        launching("-c", "pass"),
    )

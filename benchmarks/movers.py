"""Agents among movers and pits: ``python -m benchmarks.movers NAME...``, with names from ``RUNS``.

``replanners`` scores three replanners and the expert on the same tasks instead.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from agents import evaluate
from gridnav_env.grid import HEADINGS
from gridnav_env.playing import finish
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.solvers.replanner import cells_ahead, replan_round
from gridnav_env.solvers.through_time import first_moves
from train.config import RunConfig
from train.runs import train

SEEDS, TASKS = range(3), 1000
WORLDS: dict[str, dict[str, Any]] = {
    "movers": {"movers": 20},
    "wander": {"movers": 20, "wander": 0.2},
    "rooms": {"layout": "rooms", "size": 21, "movers": 18, "wander": 0.2},
}
LARGE: dict[str, Any] = {"size": 40, "movers": 150}
LAKE: dict[str, Any] = {"map": Path(__file__).parents[1] / "tests/awkward/mud_and_pits.txt"}
LAKE |= {
    "terrain": (8, "pit"),
    "zones": ("~", "H"),
    "slip": 0.2,
    "on_collision": "stay",
    "moves": 4,
}
RUNS = {
    **{
        f"{one}-lake": RunConfig(algo=one, env=LAKE)
        for one in ("tabular-q", "tabular-sarsa", "model")
    },
    **{f"vin-{name}": RunConfig(env=env) for name, env in WORLDS.items()},
    **{f"model-{name}": RunConfig(algo="model", env=env) for name, env in WORLDS.items()},
    **{f"{one}-pits": RunConfig(one, env={"terrain": ["pit"]}) for one in ("vin", "converged")},
}


def all_next_cells(movers: np.ndarray) -> np.ndarray:
    return np.hstack([movers[..., 1:] + step for step in (0, *HEADINGS)])


def replanner(shun: Any, game: Simulator, live: np.ndarray) -> np.ndarray:
    states = game.episodes["state"][live]
    return replan_round(game.maps[live], shun(game.movers[live]), states, game.settings.rules)


def expert(game: Simulator, live: np.ndarray) -> np.ndarray:
    states = game.episodes["state"][live]
    return first_moves(game.maps[live], game.movers[live], game.settings.rules, states)


PLAYERS = {
    "where they stand": partial(replanner, lambda movers: movers[..., 1:]),
    "all next cells": partial(replanner, all_next_cells),
    "the cell ahead": partial(replanner, cells_ahead),
    "the expert": expert,
}


def replanners() -> None:
    for world, env in (WORLDS | {"large": LARGE}).items():
        for name, player in PLAYERS.items():
            game = Simulator(Settings(**env, split="test"), TASKS)
            game.seed(0)
            game.reset()
            finish(game, partial(player, game))
            success, total = (game.episodes[one].mean() for one in ("success", "total"))
            print(f"{world}, {name}: {success:.1%}, return {total:.3f}", flush=True)


def describe(scores: Any) -> str:
    excess = "" if scores.excess_length is None else f", excess {scores.excess_length:.2%}"
    regret = "" if scores.regret is None else f", regret {scores.regret:.4f}"
    return f"{scores.success:.1%}, return {scores.expected_return:.3f}{excess}{regret}"


def run(name: str, seed: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        config = RunConfig(**vars(RUNS[name]) | {"seed": seed})
        result = train(config, Path(folder, "run"))
        words = f"{name}, seed {seed}, {result.seconds:.0f} s: {describe(result.scores)}"
        if name.endswith("-movers"):
            words += f"; at 40×40 {describe(evaluate(Path(folder, 'run'), **LARGE))}"
        print(words, flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if name == "replanners":
            replanners()
        for seed in SEEDS if name != "replanners" else ():
            run(name, seed)

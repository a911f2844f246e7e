"""Playing an agent through given tasks, with every move checked by the simulator."""

import inspect
from typing import Any, NamedTuple

import numpy as np

from agents.agent import Agent
from gridnav_env.grid import Cell
from gridnav_env.playing import play
from gridnav_env.simulator import Simulator


class Played(NamedTuple):
    """What playing shows, beyond the simulator's own records.

    Attributes:
        trail: The first episode's state at its start and after each step, (T + 1, 3).
        table: The agent's action in every state (B, O, H, W), if it planned them all at once.
        movers: Any movers at each state of the trail, (T + 1, M, 3).
    """

    trail: np.ndarray
    table: np.ndarray | None
    movers: np.ndarray

    @property
    def cells(self) -> list[Cell]:
        """The trail as (row, col)."""
        return list(zip(*self.trail[:, 1:].T.tolist(), strict=True))


class AgentActor:
    """An agent as an ``Actor``. Its game has ``observe``, ``starts`` and ``action_masks`` too.

    Attributes:
        memory: The agent's recurrent state, if it has one.
    """

    def __init__(self, agent: Agent, game: Any, deterministic: bool = True) -> None:
        self._agent, self._game, self._deterministic = agent, game, deterministic
        self._takes_masks = "action_masks" in inspect.signature(agent.policy.predict).parameters
        self.memory: Any = None

    def __call__(self, live: np.ndarray) -> Any:
        game, starts = self._game, self._game.starts()
        # A recurrent state must keep its whole batch.
        asked = live if self.memory is None else np.arange(len(starts))
        masks = {"action_masks": game.action_masks()[asked]} if self._takes_masks else {}
        arguments = game.observe(asked), self.memory, starts[asked], self._deterministic
        actions, self.memory = self._agent.predict(*arguments, **masks)
        return actions if len(asked) == len(live) else actions[live]


def play_out(agent: Agent, simulator: Simulator, deterministic: bool = True) -> Played:
    """Steps until every episode is done."""
    if deterministic and agent.abilities.knows_every_state and simulator.settings.is_static:
        table = agent.policy.greedy_actions(simulator.observe())
        trail = simulator.follow(table)
        return Played(trail, table, np.zeros((len(trail), 0, 3), np.int16))
    first = simulator.episodes["state"][0], simulator.movers[0]
    act = AgentActor(agent, simulator, deterministic)
    moments = [tuple(map(np.copy, first)) for live, _ in play(simulator, act) if live[0] == 0]
    trail, movers = map(np.array, zip(*moments, first, strict=True))
    return Played(trail, None, movers)

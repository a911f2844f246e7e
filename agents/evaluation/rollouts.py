"""Playing an agent through given tasks, with every move checked by the simulator."""

import inspect
from typing import NamedTuple

import numpy as np

from agents.agent import Agent
from gridnav_env.grid import Cell
from gridnav_env.simulator import Simulator


class Played(NamedTuple):
    """What playing shows, beyond the simulator's own records.

    Attributes:
        trail: The first episode's state at its start and after each step, (T + 1, 3).
        table: The agent's action in every state (B, O, H, W), if it planned them all at once.
    """

    trail: np.ndarray
    table: np.ndarray | None

    @property
    def cells(self) -> list[Cell]:
        """The trail as (row, col)."""
        return list(zip(*self.trail[:, 1:].T.tolist(), strict=True))


def play(agent: Agent, simulator: Simulator, deterministic: bool = True) -> Played:
    """Steps until every episode is done."""
    if deterministic and agent.abilities.knows_every_state and not simulator.settings.has_fog:
        table = agent.policy.greedy_actions(simulator.observe())
        return Played(simulator.follow(table), table)

    episodes, memory, masked = simulator.episodes, None, takes_masks(agent)
    actions, trail = np.zeros(len(episodes), int), [episodes["state"][0].copy()]
    while not episodes["done"].all():
        if memory is None:  # A recurrent state must keep its whole batch.
            asked = np.flatnonzero(~episodes["done"])
        observations, starts = simulator.observe(asked), episodes["steps"][asked] == 0
        masks = {"action_masks": simulator.action_masks()[asked]} if masked else {}
        chosen, memory = agent.predict(observations, memory, starts, deterministic, **masks)
        actions = actions.astype(np.result_type(actions, chosen))  # So that 2.5 is refused.
        actions[asked] = chosen
        simulator.step(actions)
        trail.append(episodes["state"][0].copy())
    return Played(np.array(trail[: episodes[0]["steps"] + 1]), None)


def takes_masks(agent: Agent) -> bool:
    """Whether its ``predict`` is like MaskablePPO's."""
    return "action_masks" in inspect.signature(agent.policy.predict).parameters

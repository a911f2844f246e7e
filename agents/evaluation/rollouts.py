"""Playing an agent through given tasks, with every move checked by the simulator."""

import inspect
from typing import NamedTuple

import numpy as np

from agents.agent import Agent
from agents.policies.cache import agent_cells
from gridnav_env.grid import Cell
from gridnav_env.simulator import Simulator


class Played(NamedTuple):
    """What playing shows, beyond the simulator's own records.

    Attributes:
        trail: The first episode's cell at its start and after each step, as flat indices.
        table: The agent's action at every cell (B, H, W), if it planned them all at once.
    """

    trail: np.ndarray
    table: np.ndarray | None


def play(agent: Agent, simulator: Simulator, deterministic: bool = True) -> Played:
    """Steps until every episode is done."""
    if deterministic and agent.knows_every_cell:
        table = agent.policy.greedy_actions(simulator.planes)
        return Played(simulator.follow(table), table)

    episodes, planes = simulator.episodes, simulator.planes
    actions, state, trail = np.zeros(len(episodes), int), None, [agent_cells(planes[:1])]
    masked = "action_masks" in inspect.signature(agent.policy.predict).parameters
    while not episodes["done"].all():
        if state is None:  # A recurrent state must keep its whole batch.
            asked = ~episodes["done"]
        starts = episodes["steps"][asked] == 0
        masks = {"action_masks": simulator.action_masks()[asked]} if masked else {}
        chosen, state = agent.predict(planes[asked], state, starts, deterministic, **masks)
        actions = actions.astype(np.result_type(actions, chosen))  # So that 2.5 is refused.
        actions[asked] = chosen
        simulator.step(actions)
        trail.append(agent_cells(planes[:1]))
    return Played(np.concatenate(trail)[: episodes[0]["steps"] + 1], None)


def cells_of(trail: np.ndarray, cols: int) -> list[Cell]:
    """Flat indices as (row, col)."""
    return list(zip(*(part.tolist() for part in np.divmod(trail, cols)), strict=True))

"""Playing an agent through given tasks, with every move checked by the simulator."""

import numpy as np

from agents.agent import Agent
from gridnav_env.simulator import Simulator


def play(agent: Agent, simulator: Simulator, deterministic: bool = True) -> np.ndarray | None:
    """Steps until every episode is done.

    Returns:
        The agent's action at every cell (B, H, W), if it planned them all at once.
    """
    episodes, batch = simulator.episodes, np.arange(len(simulator.episodes))
    done, rows, cols = episodes["done"], episodes["row"], episodes["col"]
    table = agent.greedy_actions(simulator.planes) if deterministic else None
    if table is not None:
        while not done.all():
            simulator.step(table[batch, rows, cols])
        return table

    actions, state = np.zeros(len(batch), int), None
    asked = batch
    while not done.all():
        if state is None:  # A recurrent state must keep its whole batch.
            asked = batch[~done]
        starts = episodes["steps"][asked] == 0
        actions[asked], state = agent.predict(simulator.planes[asked], state, starts, deterministic)
        simulator.step(actions)
    return None

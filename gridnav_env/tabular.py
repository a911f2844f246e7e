"""A fixed map as integer states, with the transition table of Gymnasium's toy-text envs."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gridnav_env.dynamics.rules import outcome, shaping, veers
from gridnav_env.grid import AGENT, GOAL, WALLS
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator

Transition = tuple[float, int, float, bool]


def require_one_task(settings: Settings, user: str) -> None:
    """Refuses settings in which the agent's cell is not the whole state."""
    if settings.map is None or settings.goal is None:
        raise ValueError(f"{user} needs a fixed map and a fixed goal; give map and goal")


class TabularStates(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Observes row × cols + col, on an env with a fixed map and goal."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.settings: Settings = env.get_wrapper_attr("settings")
        require_one_task(self.settings, "TabularStates")
        self.observation_space = gym.spaces.Discrete(self.settings.cells)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """As the env's, but the goal cannot move."""
        if options and "goal" in options:
            raise ValueError("TabularStates has one goal, which P describes; make another env")
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> int:
        """The agent's cell as a number."""
        return int(observation[AGENT].argmax())

    @cached_property
    def P(self) -> dict[int, dict[int, list[Transition]]]:
        """``P[s][a]``: a list of (probability, next state, reward, terminated).

        Walls and the goal are absorbing and pay nothing. The time limit is no part of it.
        """
        simulator = Simulator(self.settings)
        simulator.reset()
        planes, actions = simulator.planes[0], range(self.settings.moves)
        return {
            state: {action: self._transitions(planes, state, action) for action in actions}
            for state in range(self.settings.cells)
        }

    def _transitions(self, planes: np.ndarray, state: int, action: int) -> list[Transition]:
        rules, cols, goal = self.settings.rules, self.settings.size[1], self.settings.goal
        row, col = divmod(state, cols)
        if planes[WALLS, row, col] or planes[GOAL, row, col]:
            return [(1.0, state, 0.0, True)]
        assert goal is not None
        transitions = []
        for move, chance in veers(rules, action):
            if chance > 0:
                to_row, to_col, reward, _, ends = outcome(planes, rules, row, col, move)
                before, after = (goal[0] - row, goal[1] - col), (goal[0] - to_row, goal[1] - to_col)
                reward += shaping(rules, before, after, ends)
                transitions.append((chance, to_row * cols + to_col, reward, bool(ends)))
        return transitions

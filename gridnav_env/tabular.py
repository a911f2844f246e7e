"""A fixed map as integer states, with the transition table of Gymnasium's toy-text envs."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np

from gridnav_env.dynamics.motion import State
from gridnav_env.dynamics.observations import take_apart
from gridnav_env.dynamics.rules import is_pit, outcome, shaping, veers
from gridnav_env.grid import GOAL, WALLS
from gridnav_env.settings import Settings
from gridnav_env.simulator import Simulator
from gridnav_env.unwrapping import foreign_parts

Transition = tuple[float, int, float, bool]


def require_fixed_goal(settings: Settings, user: str) -> None:
    """Refuses settings in which the agent's cell and pose are not the whole state."""
    if not settings.has_one_map or settings.goal is None:
        raise ValueError(f"{user} needs a fixed map and a fixed goal; give map and goal")
    if settings.has_fog:
        raise ValueError(f"{user} has no state for what has been seen; drop view_radius")
    if settings.movers:
        raise ValueError(f"{user} has no state for where the movers are; drop movers")


class TabularStates(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Observes (pose × rows + row) × cols + col, on an env with a fixed map and goal."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        self.settings: Settings = env.get_wrapper_attr("settings")
        require_fixed_goal(self.settings, "TabularStates")
        if env.observation_space.shape != self.settings.shape:
            raise ValueError("a wrapper has changed GridNav's observations; put it outside this")
        self._shape = self.settings.motion.poses, *self.settings.size
        self.observation_space = gym.spaces.Discrete(int(np.prod(self._shape)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """As the env's, but the goal cannot move."""
        if options and options.keys() - {"start"}:
            raise ValueError("TabularStates has one goal, which P describes; make another env")
        return super().reset(seed=seed, options=options)

    def observation(self, observation: np.ndarray) -> int:
        """The agent's state as a number."""
        batch = np.ascontiguousarray(observation[None])
        _, states = take_apart(batch, self.settings.motion.pose_planes)
        return self._number(tuple(states[0].tolist()))

    def _number(self, state: State) -> int:
        pose, row, col = state
        return (pose * self._shape[1] + row) * self._shape[2] + col

    @cached_property
    def P(self) -> dict[int, dict[int, list[Transition]]]:
        """``P[s][a]``: a list of (probability, next state, reward, terminated).

        Walls, pits and the goal are absorbing and pay nothing. The time limit is no part of it.
        """
        if foreign := foreign_parts(self.env):
            raise ValueError(
                f"P describes GridNav's own rules, which {', '.join(foreign)} may change; "
                "put it outside TabularStates, or learn from steps instead"
            )
        simulator = Simulator(self.settings)
        simulator.reset()
        planes, actions = simulator.maps[0], range(self.settings.motion.actions)
        return {
            number: {action: self._transitions(planes, state, action) for action in actions}
            for number, state in enumerate(np.ndindex(self._shape))
        }

    def _transitions(self, planes: np.ndarray, state: Any, action: int) -> list[Transition]:
        rules, goal = self.settings.rules, self.settings.goal
        if planes[WALLS][state[1:]] or planes[GOAL][state[1:]] or is_pit(planes, rules, *state[1:]):
            return [(1.0, self._number(state), 0.0, True)]
        transitions = []
        for move, chance in veers(rules, action):
            if chance > 0:
                after, reward, _, ends = outcome(planes, rules, state, move)
                reward += shaping(rules, state, after, goal, ends)
                transitions.append((chance, self._number(after), reward, bool(ends)))
        return transitions

"""A policy that plans in a learned model of its world."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from agents.layers.boxes import Box
from agents.layers.expectation import expected_values
from agents.planners.base import HORIZON
from agents.planners.forecasting import SIGHT
from agents.policies.base import Abilities, GridPolicy, Insight
from agents.policies.cache import PlanCache, best_actions
from agents.policies.planes import Planes, count_actions
from agents.world_model.beliefs import Belief, read_beliefs
from agents.world_model.dynamics import discount, dynamics, sure_dynamics
from agents.world_model.hazards import Still, through_time
from agents.world_model.model import WorldModel
from agents.world_model.novelty import Wants
from agents.world_model.pilot import Memory, choose, remember
from agents.world_model.plane_sense import PlaneSense
from agents.world_model.sense import Sense
from agents.world_model.situations import MARGIN
from agents.world_model.view_sense import ViewSense
from agents.world_model.wording import NAMES, Names, describe_rules
from gridnav_env import checks
from gridnav_env.wrappers import view_side

_MOST_CHOICES = 2**12


class ModelPolicy(GridPolicy):
    """Plans in what ``ModelBased`` has learned: by value iteration on a static map, else by search.

    Among things that drift over a static map, its last steps go back through a forecast of them.

    Args:
        observation_space: Minigrid's ``image`` and ``direction``. Or binary planes (P, H, W):
            walls, goal, agent, any others, then the poses.
        action_space: ``Discrete`` actions, from 0. It is not told what they do.
        lr_schedule: From SB3, and unused.
        poses: How many of the last planes show the agent's pose.
        gamma: As for ``Rules``.
        names: ``"minigrid"`` if rules and maps may use Minigrid's words. No action depends on it.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Any = None,
        poses: int = 0,
        gamma: float | None = None,
        names: str | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self._view_side, self._pose_planes = view_side(observation_space), poses
        sense: Sense = ViewSense() if self._view_side else self._plane_sense()
        actions = count_actions(action_space)
        checks.whole("poses × actions", sense.poses * actions, 1, _MOST_CHOICES)
        gamma = None if gamma is None else checks.number("gamma", gamma, 0, 1)
        self._names = names and checks.one_of("names", names, NAMES)
        self.model, self._cache = WorldModel(sense, actions, gamma), PlanCache()

    def _plane_sense(self) -> PlaneSense:
        try:
            self.planes = Planes.of(self.observation_space, self._pose_planes)
        except ValueError as error:
            raise ValueError(
                "the model needs a grid world. Its observations must be a dictionary with "
                "Minigrid's image (V, V, 3) and direction; or binary planes for walls, goal, "
                "agent and any others, of shape (3 or more, rows, cols). This env has "
                f"{self.observation_space}"
            ) from error
        return PlaneSense(self.planes.map_shape[0], self._pose_planes)

    @property
    def abilities(self) -> Abilities:
        is_static = self.model.is_static and not self.model.sense.drifting().any()
        return Abilities(True, knows_every_state=is_static, values_are_returns=True, any_env=True)

    @property
    def blueprint(self) -> dict[str, Any]:
        return {"poses": self._pose_planes, "gamma": self.model.rules.gamma, "names": self._names}

    def describe_spaces(self) -> dict[str, Any]:
        if not self._view_side:
            return super().describe_spaces()
        return {"view": self._view_side, "actions": self.model.rules.actions}

    def _apply(self, *_: Any, **__: Any) -> ModelPolicy:
        """It has nothing for a GPU to do, so it stays on the CPU, in its own precision."""
        return self

    @property
    def names(self) -> Names:
        """Its words for actions and things."""
        return NAMES[self._names]

    def rules(self) -> str:
        """What it has learned, a rule to a line."""
        lines = describe_rules(self.model, self.names)
        return "\n".join(lines) or "It has learned no rule."

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, Any]:
        """SB3's ``predict``. Where the map changes, ``state`` holds each episode's ``Memory``."""
        if self.model.is_static:
            return super().predict(observation, state)
        memories = self.think(observation, state, episode_start)
        actions = np.array([memory.plan[0].action for memory in memories])
        is_batch = np.ndim(observation["image"] if self._view_side else observation) == 4
        return actions if is_batch else actions.reshape(()), memories

    def think(
        self, observations: Any, memories: Any, starts: Any, quota: float = 0
    ) -> tuple[Memory, ...]:
        """Each episode's memory after an observation, with its next action chosen."""
        batch = observations if self._view_side else self.checked(observations)
        seen = self.model.sense.split(batch)
        memories = [None] * len(seen) if memories is None else memories
        if len(memories) != len(seen):
            raise ValueError(f"state is of {len(memories)} episodes, and there are {len(seen)}")
        starts = np.broadcast_to(False if starts is None else starts, len(seen))
        return tuple(
            choose(self.model, remember(self.model, None if start else memory, one), quota)
            for memory, start, one in zip(memories, starts, seen, strict=True)
        )

    def checked(self, observations: Any) -> np.ndarray:
        return self.binary(super().checked(observations))

    def binary(self, observations: Any) -> np.ndarray:
        """Planes as a batch of int8."""
        if (batch := self.planes.as_batch(observations)).dtype != np.int8:
            raise ValueError("ModelPolicy reads only 0 and 1; give each kind of cell its own plane")
        return batch

    @property
    def _sense(self) -> PlaneSense:
        assert isinstance(self.model.sense, PlaneSense)
        return self.model.sense

    def _maps(self, observations: Any) -> np.ndarray:
        return self.planes.take_apart(self.binary(observations))[0]

    def plan(self, maps: np.ndarray, wants: Wants | None = None) -> np.ndarray:
        """On static maps, Q − V for each action and then V, in every state: (B, O, H, W, A + 1)."""
        situations, kinds = self._sense.describe(maps)
        areas = self.planes.shape[1] * self.planes.shape[2], kinds[0].size
        untried = None if wants is None else wants.at(situations)
        return expected_values(dynamics(self.model.rules, situations, areas, untried), kinds)

    def scores(self, batch: np.ndarray, wants: Wants | None = None) -> np.ndarray:
        """Q − V (B, A) for checked observations of static maps, with a bonus for any ``wants``."""
        maps, states = self.planes.take_apart(batch)
        sources: list[Any] = [self.model.rules] if wants is None else [self.model.rules, wants]
        plan = partial(self.plan, wants=wants)
        if not self._sense.drifting().any():
            return self._cache.read(sources, plan, maps, self.planes.flat(states, maps))[:, :-1]
        stills, scores = self._stills(maps, partial(self._cache.tables, sources, plan)), []
        for still, cells, (pose, row, col) in zip(
            stills, self._sense.cells(maps), states.tolist(), strict=True
        ):
            box = Box.near(row, col, SIGHT, still.kinds.shape)
            near, row, col = box.cells[1:], row - box.top, col - box.left
            still = still._replace(plan=still.plan[:, *near].copy(), kinds=still.kinds[near].copy())
            forecast = self._forecast(cells[box.top :, box.left :], still.kinds.shape)
            plans = through_time(still, self.model.hazards, forecast, (row, col, row + 1, col + 1))
            scores.append(plans[pose, row, col, :-1])
        return np.array(scores)

    def _stills(self, maps: np.ndarray, plan: Callable[[np.ndarray], Any]) -> list[Still]:
        """What it knows of some maps without the things that drift."""
        maps, rules = maps * ~self._sense.drifting()[:-1, None, None], self.model.rules
        situations, kinds = self._sense.describe(maps)
        shared = rules.outcomes.numpy(), rules.spans, *rules.predict(situations), discount(rules)
        return [
            Still(table.reshape(rules.poses, *own.shape, -1), own, *shared)
            for table, own in zip(plan(maps), kinds, strict=True)
        ]

    def _forecast(self, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """For the first (H, W) of a board's cells past its margin, and a ring around them."""
        rows, cols = np.add(shape, MARGIN + 1)
        return self._sense.drift.forecast(
            cells[MARGIN - 1 : rows, MARGIN - 1 : cols].copy(), HORIZON
        )

    def _act(self, batch: np.ndarray, deterministic: bool) -> np.ndarray:
        return self.scores(batch).argmax(axis=1)

    def greedy_actions(self, observations: np.ndarray) -> np.ndarray:
        return best_actions(self.plan(self._maps(observations)))

    def sure_actions(self, observations: np.ndarray) -> np.ndarray:
        situations, kinds = self._sense.describe(self._maps(observations))
        sure = sure_dynamics(self.model.rules, situations, kinds[0].size)
        return best_actions(expected_values(sure, kinds))

    def beliefs(self) -> list[Belief] | None:
        return read_beliefs(self.model.rules) if self.model.is_static else None

    def inspect(self, observation: np.ndarray) -> Insight | None:
        """The expected returns V and Q in every state, for one observation of a static map."""
        if not self.model.is_static:
            return None
        maps = self._maps(observation)[:1]
        if self._sense.drifting().any():
            (still,), shape = self._stills(maps, self.plan), maps.shape[2:]
            forecast = self._forecast(self._sense.cells(maps)[0], shape)
            plan = through_time(still, self.model.hazards, forecast, (0, 0, *shape))
        else:
            plan = self.plan(maps)[0]
        return Insight.of(None, plan[..., -1], plan[..., :-1] + plan[..., -1:])

    def forecast(self, observation: np.ndarray) -> np.ndarray | None:
        if not (drifting := self.model.sense.drifting()).any():
            return None
        maps = self._maps(observation)[:1]
        chances = self._forecast(self._sense.cells(maps)[0], maps.shape[2:])
        return np.moveaxis(chances[:, 1:-1, 1:-1, drifting], -1, 1)

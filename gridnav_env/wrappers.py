"""Wrappers for other people's worlds."""

from typing import Any, NamedTuple, SupportsFloat, cast

import gymnasium as gym
import numpy as np

from gridnav_env.dynamics.observations import observation_of

_VIEW = "image", "direction"
_LARGEST_VIEW = 63


def view_side(space: gym.Space) -> int:
    """V, if observations have an ``image`` (V, V, 3) and a ``direction`` as Minigrid's do; or 0."""
    if not isinstance(space, gym.spaces.Dict) or not set(_VIEW) <= space.keys():
        return 0
    image, direction = (space[name] for name in _VIEW)
    side = (image.shape or (0,))[0]
    has_bytes = (
        isinstance(image, gym.spaces.Box) and image.dtype.kind in "iu" and image.high.max() < 256
    )
    is_square = image.shape == (side, side, 3) and side % 2 == 1 and 3 <= side <= _LARGEST_VIEW
    return side if has_bytes and is_square and getattr(direction, "n", 0) == 4 else 0


class ViewOnly(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Leaves only ``image`` and ``direction``, since no vector env of SB3's can hold a mission."""

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ObservationWrapper.__init__(self, env)
        whole: Any = env.observation_space
        self.observation_space = gym.spaces.Dict({name: whole[name] for name in _VIEW})

    def observation(self, observation: dict[str, Any]) -> dict[str, Any]:
        """Without the rest."""
        return {name: observation[name] for name in _VIEW}


class _Task(NamedTuple):
    """What a family of Minigrid tasks has on its grid besides walls and a goal, and its actions."""

    objects: tuple[str, ...]
    actions: tuple[str, ...]


_WALKING = _Task(("lava",), ("left", "right", "forward"))
_TASKS = {
    **dict.fromkeys(
        ("EmptyEnv", "FourRoomsEnv", "CrossingEnv", "LavaGapEnv", "DistShiftEnv"), _WALKING
    ),
    "MultiRoomEnv": _Task(("door",), (*_WALKING.actions, "toggle")),
    "DoorKeyEnv": _Task(("door", "key"), (*_WALKING.actions, "pickup", "toggle")),
}


class MinigridPlanes(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """A Minigrid env, fully observed, with only the actions that its task needs.

    It translates, and holds no rule about what blocks, kills or opens.

    Observation:
        Planes for walls, goal and agent; for lava, or doors and keys; and then for each pose. The
        objects stand as they did at the reset, and the pose holds what has changed since. It is
        the heading (N, E, S, W), plus 4 if a door that is open lies ahead, plus 8 if the agent
        carries something.

    Actions:
        Left, right, forward; then pick up, if there is a key; then toggle, if there are doors.

    Info:
        ``is_success`` says whether the agent stands on the goal.

    Attributes:
        poses: How many planes show the pose.
    """

    def __init__(self, env: gym.Env) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._world = cast(Any, env.unwrapped)
        kind = type(self._world)
        if not kind.__module__.startswith("minigrid.") or kind.__name__ not in _TASKS:
            known = ", ".join(name.removesuffix("Env") for name in _TASKS)
            name = env.spec.id if env.spec else kind.__name__
            raise ValueError(f"MinigridPlanes takes Minigrid's {known}; got {name}")
        task = _TASKS[kind.__name__]
        self._objects = "wall", "goal", *task.objects
        self._actions = [self._world.actions[name] for name in task.actions]
        self.poses = 4 * (1 + ("door" in task.objects)) * (1 + ("key" in task.objects))
        shape = len(self._objects) + 1 + self.poses, self._world.height, self._world.width
        self.observation_space = gym.spaces.MultiBinary(shape)
        self.action_space = gym.spaces.Discrete(len(self._actions))
        vars(self.action_space)["poses"] = self.poses  # As GridNav's do, so that none is misread.

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """As Minigrid's."""
        _, info = self.env.reset(seed=seed, options=options)
        names = np.array([cell.type if cell else "" for cell in self._world.grid.grid])
        grid = names.reshape(self._world.height, self._world.width)
        self._map = np.array([grid == name for name in self._objects], np.int8)
        return self._observe(), info

    def step(self, action: Any) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        """As Minigrid's."""
        number = np.asarray(action).item()
        if number not in range(len(self._actions)):
            raise ValueError(f"action must be from 0 to {len(self._actions) - 1}; got {action!r}")
        _, reward, terminated, truncated, info = self.env.step(self._actions[int(number)])
        here = self._world.grid.get(*self._world.agent_pos)
        arrived = here is not None and here.type == "goal"
        return self._observe(), reward, terminated, truncated, info | {"is_success": arrived}

    def _observe(self) -> np.ndarray:
        world = self._world
        (col, row), ahead = world.agent_pos, world.grid.get(*world.front_pos)
        door_is_open = ahead is not None and ahead.type == "door" and ahead.is_open
        heading = (world.agent_dir + 1) % 4  # Minigrid counts from the east.
        pose = heading + 4 * door_is_open + 8 * (world.carrying is not None)
        return observation_of(self._map, (pose, row, col), self.poses)

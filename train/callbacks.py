"""What happens around the steps of reinforcement learning."""

from collections.abc import Callable

from stable_baselines3.common.callbacks import BaseCallback

from agents.imitation.teachers import longest_route
from gridnav_env.settings import Settings

_CURRICULUM_SHARE = 0.4


class Curriculum(BaseCallback):
    """Begins with goals two cells away, and lets them recede over the first 40% of ``steps``."""

    def __init__(self, settings: Settings, steps: int) -> None:
        super().__init__()
        self._settings, self._steps = settings, steps
        self._longest = max(*settings.size, longest_route(settings))
        self._distance: float | None = -1

    def _on_training_start(self) -> None:
        self._on_step()

    def _on_step(self) -> bool:
        share = self.num_timesteps / (_CURRICULUM_SHARE * self._steps)
        growing, final = int(2 * (self._longest / 2) ** min(share, 1)), self._settings.max_distance
        distance = final if share >= 1 else min(growing, final or growing)
        if distance != self._distance:
            self._distance = distance
            self.training_env.env_method("set_max_distance", distance)
        return True

    def _on_training_end(self) -> None:
        self.training_env.env_method("set_max_distance", self._settings.max_distance)


class BetweenUpdates(BaseCallback):
    """Calls a function after each update of the policy."""

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__()
        self._function = function

    def _on_rollout_start(self) -> None:
        self._function()

    def _on_step(self) -> bool:
        return True

"""The planning network by itself, for a training loop of your own."""

from typing import Any

from gymnasium import spaces

from agents.policies.network import Network
from agents.policies.planes import Planes, known_motion


class PlanningNetwork(Network):
    """A torch module from observations (B, P, H, W) to logits (B, A) and values (B, 1).

    Args:
        observation_space: One env's.
        action_space: One env's.
        **options: ``planner``, and that planner's options.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, **options: Any
    ) -> None:
        motion = known_motion(action_space, None)
        super().__init__(Planes.of(observation_space, motion.pose_planes), motion, None, **options)

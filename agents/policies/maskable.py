"""``VINPolicy`` for sb3-contrib's MaskablePPO."""

from typing import Any

import numpy as np
import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from torch import Tensor

from agents.policies.planning import ActorCritic

_MASKED = -1e8
"""As in sb3-contrib. Infinity would put NaN in the entropy."""


class MaskableVINPolicy(ActorCritic, MaskableActorCriticPolicy):  # type: ignore[misc]
    """Never takes an action that its mask rules out. The arguments are ``PlanningPolicy``'s."""

    def _masked(self, logits: Tensor, masks: Any) -> Tensor:
        if masks is None:
            return logits
        allowed = torch.as_tensor(masks, device=logits.device).reshape(logits.shape) != 0
        return logits.masked_fill(~allowed, _MASKED)

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """sb3-contrib's ``predict``."""
        self.set_training_mode(False)
        with torch.no_grad():
            actions, _, _ = self.forward(observation, deterministic, action_masks)
        return actions.numpy(force=True).reshape(np.shape(observation)[:-3]), state

    @property
    def abilities(self) -> Any:
        """Its action in a state depends on that state's mask."""
        return super().abilities._replace(knows_every_state=False)

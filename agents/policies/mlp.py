"""SB3's MlpPolicy with a critic of Q(s, a), for ``QActorCritic`` on any env."""

from typing import Any

from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from agents.policies.planes import count_actions


class MlpQCriticPolicy(ActorCriticPolicy):
    """The arguments are those of SB3's ``ActorCriticPolicy``."""

    def _build(self, lr_schedule: Any) -> None:
        super()._build(lr_schedule)
        self.value_net = nn.Linear(
            self.mlp_extractor.latent_dim_vf, count_actions(self.action_space)
        )
        arguments = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **arguments)

    def logits_and_q(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Both (B, A)."""
        features = self.extract_features(observations)
        for_actor, for_critic = features if isinstance(features, tuple) else (features, features)
        logits = self.action_net(self.mlp_extractor.forward_actor(for_actor))
        return logits, self.value_net(self.mlp_extractor.forward_critic(for_critic))

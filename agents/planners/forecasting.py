"""A VIN among movers: its last steps are steps back through a learned forecast."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, conv2d

from agents.planners.base import HORIZON, Batch, ImitationConfig
from agents.planners.encoders import Encoder, uniform, walled_in
from agents.planners.symmetry import PER_HEADING, TAPS, Shared, fixed, oriented, per_pose_and_action
from agents.planners.vin import VIN
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL, MOVER_PLANES

_HIDDEN = 16
_RARE = -4.0
"""The log odds of a mover in a plane, before anything is learned."""
_PACE = 3.0
_FORECAST_MAPS = 4
"""Of a batch, those that the forecast learns from. Each has thousands of examples."""


class Forecast(nn.Module):
    """A two-layer net from the map and the movers' planes to those planes a step later.

    Args:
        planes: Those of the map without movers.
        symmetric: Whether weights are shared among rotations and mirror images.
    """

    def __init__(self, planes: int, symmetric: bool) -> None:
        super().__init__()
        units, fan_in = oriented(_HIDDEN), 9 * MOVER_PLANES

        def weight(*axes: Any, pace: float = _PACE) -> Shared:
            initial = uniform(*(axis.shape[1] for axis in axes), fan_in=fan_in)
            return Shared(initial, list(axes), symmetric, pace)

        self.on_map, self.on_movers = (
            weight(units, fixed(planes), TAPS),
            weight(units, PER_HEADING, TAPS),
        )
        self.bias, self.last = weight(units), weight(PER_HEADING, units)
        self.last_bias = nn.Parameter(torch.full((), _RARE))

    def forward(self, maps: Tensor) -> Tensor:
        """The log odds of a mover after each step, (B, T, 4, H, W)."""
        maps = maps.to(self.last_bias).contiguous(memory_format=torch.channels_last)
        still, movers = walled_in(maps[:, :-MOVER_PLANES]), maps[:, -MOVER_PLANES:]
        ground = conv2d(still, self.on_map().unflatten(2, (3, 3)), self.bias())
        on_movers, last = self.on_movers().unflatten(2, (3, 3)), self.last()[..., None, None]
        steps = []
        for _ in range(HORIZON):
            hidden = (conv2d(movers, on_movers, padding=1) + ground).relu_()
            steps.append(conv2d(hidden, last) + self.last_bias)
            movers = steps[-1].sigmoid()
        return torch.stack(steps, dim=1)


class ForecastingVIN(VIN):
    """After the K steps on the map without movers come T more, each with a reward map of its own:

        Qₜ = conv(R) + wₜ conv(Pₜ₊₁) + conv(Vₜ₊₁)

    Pₜ is the forecast of the movers' planes, which are the map's last four. What a mover costs is a
    kernel like the others, and wₜ is how much each step ahead counts. The arguments are ``VIN``'s.
    """

    has_seen_futures: Tensor
    imitation = ImitationConfig(steps=3000, rate=0.02, maps=16, grow=True)

    def __init__(
        self,
        shape: tuple[int, int, int],
        motion: Motion,
        encoder: Encoder | None = None,
        **options: Any,
    ) -> None:
        planes, rows, cols = shape
        if planes - MOVER_PLANES <= GOAL:
            raise ValueError(
                "with an action to wait, a VIN needs four planes of movers, by heading, after the "
                "others; add those, or use ModelBased, which learns what any actions do"
            )
        super().__init__((planes - MOVER_PLANES, rows, cols), motion, encoder, **options)
        symmetric, channels = options.get("symmetric", True), self.read_out.index.shape[1]
        self.forecast_net = Forecast(self.shape[0], symmetric)
        axes = [per_pose_and_action(motion, channels), PER_HEADING, TAPS]
        blank = torch.zeros([axis.shape[1] for axis in axes])
        self.on_movers = Shared(blank, axes, symmetric, _PACE)
        self.log_weights = nn.Parameter(torch.zeros(HORIZON, 1, 1, 1))
        self.register_buffer("has_seen_futures", torch.tensor(False))

    def forecast(self, maps: Tensor) -> Tensor:
        # Once it has learned from what movers really did, a policy's loss could only bend it.
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.has_seen_futures):
            return self.forecast_net(maps).sigmoid()

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Adds the cross-entropy of the forecast."""
        assert batch.future is not None
        self.has_seen_futures.fill_(True)
        plans, _ = super().forward_with_loss(batch, progress)
        odds = self.forecast_net(walled_in(self.on_device(batch.maps[:_FORECAST_MAPS])))
        future = self.floats(batch.future[:_FORECAST_MAPS])
        errors = binary_cross_entropy_with_logits(
            odds[..., 1:-1, 1:-1], future, weight=(future >= 0).to(future), reduction="sum"
        )
        return plans, errors / (future > 0).sum().clamp(min=1)

    def q_values(self, maps: Tensor, states: Tensor) -> Tensor:
        count, _, rows, cols = maps.shape
        reward = self._reward(self.reward_net, maps[:, :-MOVER_PLANES])
        everywhere = torch.arange(count * self.poses * rows * cols, device=maps.device)
        q = self.module(reward, everywhere, self._steps(int(rows + cols)))
        value = q.amax(dim=1).view(count, self.poses, rows, cols)

        on_reward, on_value, on_movers = (
            one.unflatten(2, (3, 3)) for one in (*self.module.kernels(), self.on_movers())
        )
        immediate = conv2d(reward.planes(), on_reward, padding=1)
        # No mover matters to an agent that has arrived.
        on_the_way = 1 - self.floats(maps[:, GOAL, None])
        for movers in reversed((self.forecast(maps) * self.log_weights.exp()).unbind(1)):
            hazard = on_the_way * conv2d(movers, on_movers, padding=1)
            q = (immediate + hazard + conv2d(value, on_value, padding=1)).unflatten(
                1, (self.poses, -1)
            )
            value = q.amax(dim=2)
        return q.permute(0, 1, 3, 4, 2).flatten(0, 3)[states]

    def reward_map(self, maps: Tensor) -> Tensor:
        return super().reward_map(maps[:, :-MOVER_PLANES])

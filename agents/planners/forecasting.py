"""A VIN among movers: its last steps are steps back through a learned forecast."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d

from agents.layers.boxes import Box
from agents.layers.cells import Cells
from agents.layers.operators import is_traced
from agents.planners.base import HORIZON, Batch, Memory
from agents.planners.encoders import Encoder, PatchEncoder, uniform, walled_in
from agents.planners.symmetry import PER_HEADING, TAPS, Shared, fixed, oriented, per_pose_and_action
from agents.planners.vin import VIN, has_border
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL, MOVER_PLANES

_HIDDEN = 16
_FAINT = 1e-6
"""Added to each forecast. It keeps logs finite, and numbers from becoming denormal and slow."""
_PACE = 3.0
SIGHT = 2 * HORIZON
"""A mover and the agent that are further apart cannot meet within the horizon."""
_FORECAST_MAPS = 4
"""Of a batch, those that the forecast learns from. Each has thousands of examples."""


class Forecast(nn.Module):
    """Pₜ₊₁ = conv(gate ⊙ conv(Pₜ)), with positive kernels, and a gate that the map sets.

    It is linear in P, as the chances of a Markov chain are. So it takes a chance as rightly as a
    mark, and foresees nothing where there is nothing near.

    Args:
        planes: Those of the map without movers.
        symmetric: Whether weights are shared among rotations and mirror images.
    """

    def __init__(self, planes: int, symmetric: bool) -> None:
        super().__init__()
        units = oriented(_HIDDEN)

        def weight(*axes: Any, mean: float = 0.0) -> Shared:
            initial = mean + uniform(*(axis.shape[1] for axis in axes), fan_in=1)
            return Shared(initial, list(axes), symmetric, _PACE)

        self.on_map, self.bias = weight(units, fixed(planes), TAPS), weight(units)
        # At first a mover is spread over its neighbours, with about its own weight in all.
        self.log_first = weight(units, PER_HEADING, TAPS, mean=-math.log(9 * MOVER_PLANES))
        self.log_last = weight(PER_HEADING, units, mean=-math.log(_HIDDEN * 0.75))

    def forward(self, maps: Tensor) -> Tensor:
        """The movers expected in each plane after each step, (B, T, 4, H, W)."""
        maps = maps.to(self.bias.free).contiguous(memory_format=torch.channels_last)
        still, steps = walled_in(maps[:, :-MOVER_PLANES]), [maps[:, -MOVER_PLANES:]]
        gate = conv2d(still, self.on_map().unflatten(2, (3, 3)), self.bias()).sigmoid()
        first = self.log_first().exp().unflatten(2, (3, 3))
        last = self.log_last().exp()[..., None, None]
        for _ in range(HORIZON):
            steps.append(conv2d(gate * conv2d(steps[-1], first, padding=1), last) + _FAINT)
        return torch.stack(steps[1:], dim=1)


class ForecastingVIN(VIN):
    """After the K steps on the map without movers come T more, each with a reward map of its own:

        Qₜ = conv(R) + conv(wₜ Pₜ₊₁ ^ eₜ) + conv(Vₜ₊₁)

    Pₜ is the forecast of the movers' planes, which are the map's last four. What a mover costs is a
    kernel like the others. wₜ is how much each step ahead counts, and the power eₜ how much less an
    unsure mover does. All are learned. The arguments are ``VIN``'s.
    """

    has_seen_futures: Tensor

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
        self.log_powers = nn.Parameter(torch.zeros(HORIZON, 1, 1, 1))
        self.register_buffer("has_seen_futures", torch.tensor(False))

    def forecast(self, maps: Tensor) -> Tensor:
        # Once it has learned from what movers really did, a policy's loss could only bend it.
        if is_traced():
            chances = self.forecast_net(maps)
            return torch.where(self.has_seen_futures, chances.detach(), chances)
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.has_seen_futures):
            return self.forecast_net(maps)

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """Adds the forecast's negative log likelihood, as of Poisson counts."""
        assert batch.future is not None
        self.has_seen_futures.fill_(True)
        plans, _ = super().forward_with_loss(batch, progress)
        framed = walled_in(self.on_device(batch.maps[:_FORECAST_MAPS]))
        expected = self.forecast_net(framed)[..., 1:-1, 1:-1]
        future = self.floats(batch.future[:_FORECAST_MAPS])
        errors = (expected - future * (1 + expected.log()))[future >= 0].sum()
        return plans, errors / (future > 0).sum().clamp(min=1)

    def q_values(self, maps: Tensor, states: Tensor) -> Tensor:
        reward = self._reward(self.reward_net, maps[:, :-MOVER_PLANES])
        return self._back_through_time(maps, reward, self._still_values(reward), states)

    def _still_values(self, reward: Cells) -> Tensor:
        """V after the K steps, (B, O, H, W)."""
        count, rows, cols = reward.kinds.shape
        everywhere = torch.arange(count * self.poses * rows * cols, device=reward.kinds.device)
        q = self.module(reward, everywhere, self._steps(int(rows + cols)))
        return q.amax(dim=1).view(count, self.poses, rows, cols)

    @torch.no_grad()
    def replan(self, maps: np.ndarray, states: np.ndarray, memory: Memory) -> np.ndarray | None:
        """It takes the K steps once an episode, and heeds only the movers that could meet it."""
        if not isinstance(self.encoder, PatchEncoder):
            return None
        framed = has_border(planes := self.on_device(maps))
        if framed.any() != framed.all():
            parts: Any = [self.replan(maps[[at]], states[[at]], memory) for at in range(len(maps))]
            return np.concatenate(parts)
        if not framed.any():
            maps, states = walled_in(planes).numpy(force=True), states + np.array([0, 1, 1])

        def still_values(still: np.ndarray) -> np.ndarray:
            value = self._still_values(self._reward(self.reward_net, self.on_device(still)))
            return value.float().numpy(force=True)[..., None]

        values, size = memory.tables([self], still_values, maps[:, :-MOVER_PLANES]), maps.shape[2:]
        boxes = [Box.near(row, col, SIGHT, size) for _, row, col in states.tolist()]
        near = self.on_device(
            np.array([one[box.cells] for one, box in zip(maps, boxes, strict=True)])
        )
        value = np.array(
            [one.reshape(-1, *size)[box.cells] for one, box in zip(values, boxes, strict=True)]
        )
        at = np.arange(len(maps)), *(states - [(0, box.top, box.left) for box in boxes]).T
        reward = self._reward(self.reward_net, near[:, :-MOVER_PLANES])
        flat = self.on_device(np.ravel_multi_index(at, value.shape))
        q = self._back_through_time(near, reward, self.floats(value), flat)
        return self._as_plans(q).float().numpy(force=True)

    def _back_through_time(
        self, maps: Tensor, reward: Cells, value: Tensor, states: Tensor
    ) -> Tensor:
        """Q₀ (N, C) at some states, from V (B, O, H, W) at the horizon."""
        on_reward, on_value = self.module.kernels()
        kernels = torch.cat([on_reward, self.on_movers(), on_value], dim=1).unflatten(2, (3, 3))
        log_chances, planes = self.forecast(maps).log(), reward.planes()
        hazards = (self.log_weights + self.log_powers.exp() * log_chances).exp()
        at_goal, goal_value = maps[:, GOAL, None] > 0, value
        for hazard in reversed(hazards.unbind(1)):
            inputs = torch.cat([planes, hazard, value], dim=1)
            q = conv2d(inputs.contiguous(memory_format=torch.channels_last), kernels, padding=1)
            q = q.unflatten(1, (self.poses, -1))
            # No mover matters to an agent that has arrived.
            value = torch.where(at_goal, goal_value, q.max(dim=2).values)
        return q.permute(0, 1, 3, 4, 2).flatten(0, 3)[states]

    def reward_map(self, maps: Tensor) -> Tensor:
        return super().reward_map(maps[:, :-MOVER_PLANES])

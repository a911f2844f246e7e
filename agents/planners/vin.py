"""The Value Iteration Network (Tamar, Wu, Thomas, Levine and Abbeel, 2016)."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from agents.layers.cells import Cells
from agents.layers.operators import is_traced
from agents.layers.value_iteration import MAX_ITERATIONS
from agents.planners.base import Batch, ImitationConfig, Paces, Planner
from agents.planners.encoders import Encoder, LocalNet, PatchEncoder, uniform, walled_in, width
from agents.planners.symmetry import ORIENTATIONS, Shared, fixed, per_action
from agents.planners.vi_module import FAINT, VIModule
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion
from gridnav_env.grid import GOAL, WALLS

_STRENGTHS = {WALLS: 10.0, GOAL: 0.05}
"""How strongly the reward net sees those two planes at first. A plan collects the goal's reward at
every step that it rests there, and goes through walls unless they cost some thirty times that."""
_MAX_HISTORY = 2**29
"""The backward pass keeps eight bytes for each state and step of a map."""
MOST_AUTOMATIC_ITERATIONS = 512
_FULL_SIGHT = 0.3
"""From a random start, K grows over this share of imitation, which helps it to find the shifts."""

Level = Callable[[int], tuple[LocalNet, VIModule]]
"""Builds a reward net and a VI module that takes so many further reward channels."""


def has_border(maps: Tensor) -> Tensor:
    """Whether each of some maps (B, P, H, W) has wall all round its edge."""
    walls = maps[:, WALLS]
    border = torch.cat([walls[:, 0], walls[:, -1], walls[:, :, 0], walls[:, :, -1]], dim=1)
    return border.amin(dim=1) > 0.5


def check_iterations(iterations: int | None) -> int | None:
    """K, or None to leave it to the map."""
    return None if iterations is None else checks.whole("iterations", iterations, 1, MAX_ITERATIONS)


class VIN(Planner):
    """A learned reward map, K steps of learned value iteration, and a linear read-out of Q.

    Args:
        shape: As for ``Planner``.
        motion: As for ``Planner``.
        encoder: By default each cell's 3×3 patch.
        iterations: K. By default rows + cols of the map observed.
        init: ``"aligned"`` hints at where moves lead: channel a begins as the reward and the
            discounted value of the state that action a leads to, and the read-out as the identity.
            Imitation trains every weight; for rewards alone, see ``paces``. ``"random"``, as in
            the paper, gives no such hint.
        symmetric: Whether weights are shared among rotations and mirror images.
        convex: Whether each value kernel is a discounted probability distribution, as in true
            value iteration. It helps a random start to find the shifts.
        hidden: The reward net's width.
        reward_channels: The reward map's channels.
        channels: C, the channels of Q for each pose. By default 10; or A, with poses or movers.
    """

    imitation = ImitationConfig(steps=3000, rate=0.02, maps=16, grow=True)
    has_cpu_kernel, value_is_free = True, False

    def __init__(
        self,
        shape: tuple[int, int, int],
        motion: Motion,
        encoder: Encoder | None = None,
        iterations: int | None = None,
        init: str = "aligned",
        symmetric: bool = True,
        convex: bool = False,
        hidden: int = 150,
        reward_channels: int = 1,
        channels: int | None = None,
    ) -> None:
        super().__init__(shape, motion)
        self.iterations = check_iterations(iterations)
        if (iterations or shape[1] + shape[2]) > self._most_iterations:
            raise ValueError(
                f"a VIN trains with at most {_MAX_HISTORY:,} cells × iterations, and a size of "
                f"{shape[1:]} is past that; lower one of them, or use the converged planner"
            )
        aligned = checks.one_of("init", init, ("aligned", "random")) == "aligned"
        checks.one_of("symmetric", symmetric, (False, True))
        checks.one_of("convex", convex, (False, True))
        rewards, actions = width("reward_channels", reward_channels), self.actions
        usual = 10 if self.poses == 1 and not motion.waits else actions
        count = width("channels", usual if channels is None else channels, least=actions)
        self.encoder = encoder or PatchEncoder(shape[0])
        # A net with fewer units than ``focus`` needs must learn with all of its weights.
        self._is_paced = aligned and width("hidden", hidden) >= ORIENTATIONS * shape[0]

        def level(extra_rewards: int) -> tuple[LocalNet, VIModule]:
            module = VIModule(motion, rewards + extra_rewards, count, aligned, symmetric, convex)
            reward_net = LocalNet(self.encoder, hidden, fixed(rewards), symmetric)
            if aligned:
                reward_net.last.free.data *= 0.01
            if self._is_paced and isinstance(self.encoder, PatchEncoder):
                reward_net.focus([_STRENGTHS.get(plane, 1.0) for plane in range(shape[0])])
            return reward_net, module

        self._build(level)
        start = torch.eye(actions, count) if aligned else uniform(actions, count, fan_in=count)
        axes = [per_action(motion, actions), per_action(motion, count)]
        self.read_out = Shared(start, axes, symmetric, pace=0.2 if aligned else 1)
        self.log_sharpness.data += 1.5 * aligned
        self._unguided, self._sight = not (aligned or convex), 1.0
        if self._unguided:
            self.imitation = self.imitation._replace(maps=8)
            self.read_out.free.data *= FAINT

    def _build(self, level: Level) -> None:
        self.reward_net, self.module = level(0)

    @property
    def _most_iterations(self) -> int:
        return _MAX_HISTORY // (self.poses * self.shape[1] * self.shape[2])

    def adjustable_options(self) -> dict[str, Any]:
        return {"iterations": self.iterations}

    def paces(self, slow: float) -> Paces:
        """An aligned start learns chiefly what each kind of cell pays.

        Diagonals crash more often at first. If every weight were free, the quickest cure would be
        to shun them all, and a move that is never tried is never found to be shorter.
        """
        if not self._is_paced:
            return {}
        paces: Paces = {self.read_out.free: 0.0}
        for part in self.children():
            if isinstance(part, VIModule):
                paces |= part.paces()
            elif isinstance(part, LocalNet):
                paces |= part.paces(slow)
        return paces

    def options_to_see(self, steps: int) -> dict[str, int]:
        needed = min(steps, MOST_AUTOMATIC_ITERATIONS, self._most_iterations)
        too_few = self.iterations is None and needed > sum(self.shape[1:])
        return {"iterations": needed} if too_few else {}

    def forward(self, maps: Tensor, states: Tensor) -> Tensor:
        # Zero padding would look like open floor, so a map with no border is given one.
        traced, framed = is_traced(), has_border(maps)
        if not traced and framed.all():
            return self._plan(maps, states)
        (index, pose, row, col), (rows, cols) = self.unravel(maps, states), maps.shape[2:]
        moved = ((index * self.poses + pose) * (rows + 2) + row + 1) * (cols + 2) + col + 1
        plans = self._plan(walled_in(maps), moved)
        if traced or framed.any():
            plans = torch.where(framed[index, None], self._plan(maps, states), plans)
        return plans

    def forward_with_loss(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor | float]:
        self._sight = min(1.0, 0.1 + 0.9 * progress / _FULL_SIGHT) if self._unguided else 1.0
        try:
            return super().forward_with_loss(batch, progress)
        finally:
            self._sight = 1.0

    def _steps(self, usual: int) -> int:
        return math.ceil(self._sight * (self.iterations or usual))

    def _plan(self, maps: Tensor, states: Tensor) -> Tensor:
        return self._as_plans(self.q_values(maps, states))

    def _as_plans(self, q: Tensor) -> Tensor:
        value = q.detach().amax(dim=1, keepdim=True)  # It is only ever read.
        return torch.cat([linear(q, self.read_out()), value], dim=1)

    def _reward(self, net: LocalNet, maps: Tensor) -> Cells:
        rows, kinds = self.encoder(maps)
        return Cells(net(rows), kinds)

    def q_values(self, maps: Tensor, states: Tensor) -> Tensor:
        """The last Q (N, C), at the states: the paper's attention."""
        steps = self._steps(int(maps.shape[2] + maps.shape[3]))
        return self.module(self._reward(self.reward_net, maps), states, steps)

    def reward_map(self, maps: Tensor) -> Tensor:
        """R, with its channels weighted and signed by their mean effect on Q."""
        reward = self._reward(self.reward_net, maps).planes().movedim(1, -1)
        effect = self.module.on_reward()[: self.actions, : reward.shape[-1]].sum(dim=2).mean(dim=0)
        return reward @ effect

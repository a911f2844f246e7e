"""The model: for each pose and action, the chance and the reward of every outcome seen."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from agents.layers.expectation import Dynamics
from agents.layers.expectation_kernel import REACH
from agents.planners.encoders import PatchEncoder
from agents.world_model import trees
from agents.world_model.experience import (
    ACTION,
    DOWN,
    ENDS,
    EVENT,
    JUMPS,
    NEXT_POSE,
    POSE,
    Experience,
    Growing,
)

FREE_STEP_DISCOUNT = 0.99
"""γ in a world where steps cost nothing, and so an agent would have no reason to hurry."""


class WorldModel(Growing):
    """Two trees for each outcome, on the 3×3 patch around the agent: its chance, and its reward.

    An outcome is a change of pose, a displacement, and whether the episode ends. A tree for each
    keeps the trees short: under slip, each way to veer depends on other cells.

    Args:
        shape: The (P, H, W) of the maps that it learns on.
        poses: O.
        actions: A.
        gamma: The discount. By default there is none if every step costs something.

    Attributes:
        outcomes: The distinct events, sorted, (T, 6).
        links: The trees of their chances and then of their rewards, from ``trees.flatten``.
        means: Likewise.
        revision: A number that changes whenever the trees do.
    """

    outcomes: Tensor
    links: Tensor
    means: Tensor

    def __init__(
        self, shape: tuple[int, int, int], poses: int, actions: int, gamma: float | None
    ) -> None:
        super().__init__()
        self.poses, self.actions, self.gamma, self._area = (
            poses,
            actions,
            gamma,
            shape[1] * shape[2],
        )
        self.encoder = PatchEncoder(shape[0] + 1)
        self.features = 9 * (shape[0] + 1)
        self.experience = Experience(self.features)
        self.register_buffer("outcomes", torch.zeros(0, len(EVENT), dtype=torch.int16))
        self.register_buffer("links", torch.zeros(0, 2, dtype=torch.int32))
        self.register_buffer("means", torch.zeros(0, dtype=torch.float64))
        self.revision = 0
        self._index()

    def describe(self, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The patches (U, F) of binary maps, and each cell's row (B, H, W).

        A last plane marks what lies off the map, since an edge need not act as a wall does.
        """
        inside = np.ones_like(maps[:, :1])
        rows, kinds = self.encoder(torch.from_numpy(np.concatenate([maps, inside], axis=1)))
        patches = rows.numpy().astype(np.int8)
        patches[:, -9:] ^= 1
        return patches, kinds.numpy()

    def fit(self) -> None:
        """Grows every tree anew, from all experience.

        An outcome's chance is that of its displacement, times its share of those. So a rare outcome
        need not learn for itself what blocks the way, nor a hole how often the agent slips into it.
        """
        features, events, moments = self.experience.read()
        outcomes, which = np.unique(events, axis=0, return_inverse=True)
        choices, which = self.choice(events), which.ravel()

        def chance(happened: np.ndarray, tried: np.ndarray, likely: np.ndarray) -> trees.Node:
            counts = moments[tried, 0]
            hits = np.stack([counts, *[counts * happened[tried]] * 2], axis=1)
            return trees.best_tree(features[tried], hits, trees.evidence_on_chances, likely)

        chances, rewards, displaced = [], [], dict[tuple[int, ...], trees.Node]()
        for number, choice in enumerate(self.choice(outcomes)):
            tried, happened, way = choices == choice, which == number, outcomes[number, DOWN:ENDS]
            moved = tried & (events[:, DOWN:ENDS] == way).all(axis=1)
            likely = self._features_at(way)
            if (move := (choice, *way)) not in displaced:
                displaced[move] = chance(moved, tried, likely)
            chances.append(trees.product(displaced[move], chance(happened, moved, likely)))
            seen, paid = features[happened], moments[happened]
            rewards.append(trees.best_tree(seen, paid, trees.evidence_on_amounts, likely))
        links, means = trees.flatten(chances + rewards)
        self.outcomes, self.links, self.means = map(torch.from_numpy, (outcomes, links, means))
        self._index()

    def _features_at(self, displacement: np.ndarray) -> np.ndarray:
        """Those of the cell that an outcome was seen to lead to, which are its likeliest causes."""
        row, col = displacement + 1
        inside = 0 <= row < 3 and 0 <= col < 3
        return np.arange(3 * row + col, self.features, 9) if inside else np.arange(0)

    def choice(self, events: np.ndarray) -> np.ndarray:
        """A number for each event's pose and action."""
        return events[:, POSE].astype(int) * self.actions + events[:, ACTION]

    def _index(self) -> None:
        """Works out what ``dynamics`` needs to know of the outcomes."""
        outcomes, self.revision = self.outcomes.numpy(), self.revision + 1
        self._choices, self._goes_on = self.choice(outcomes), outcomes[:, ENDS] == 0
        self._jumps = outcomes[:, ENDS] == JUMPS
        self._firsts = np.flatnonzero(np.diff(self._choices, prepend=-1))
        # An ending that follows the same move as the outcome before it includes that step's cost.
        same_move = (np.diff(outcomes[:, :ENDS], axis=0, prepend=-1) == 0).all(axis=1)
        self._step_of = np.arange(len(outcomes)) - same_move
        links, means = self.links.numpy(), self.means.numpy()
        paid = [trees.leaves(links, means, len(outcomes) + tree) for tree in range(len(outcomes))]
        steps = [
            amount
            for amounts, on in zip(paid, self._goes_on, strict=True)
            for amount in amounts
            if on
        ]
        every = [amount for amounts in paid for amount in amounts]
        self._step_rewards = min(steps, default=0.0), max(steps, default=0.0)
        self.reward_range = min(every, default=0.0), max(every, default=0.0)
        # An ending fails if it pays nothing beyond its step, unless no ending pays more.
        ends = outcomes[:, ENDS] == 1
        prize = max((max(paid[one]) for one in np.flatnonzero(ends)), default=0.0)
        rounding = 1e-6 * (self.reward_range[1] - self.reward_range[0])
        self._least_success = rounding if prize > 0 else prize - rounding

    def predict(self, patches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each outcome's chance and reward at some patches, both (U, T).

        An action's chances add up to 1, or to 0 where the trees allow none of its outcomes.
        """
        count = len(self.outcomes)
        found = trees.evaluate(self.links.numpy(), self.means.numpy(), 2 * count, patches)
        chances, rewards = found[:, :count], found[:, count:]
        totals = self._for_each_action(chances)[:, self._choices]
        return chances / np.where(totals > 0, totals, 1), rewards

    def _for_each_action(self, amounts: np.ndarray) -> np.ndarray:
        """Sums over the outcomes: (U, T) to (U, O × A)."""
        totals = np.zeros((len(amounts), self.poses * self.actions))
        if amounts.size:
            totals[:, self._choices[self._firsts]] = np.add.reduceat(amounts, self._firsts, axis=1)
        return totals

    def _for_the_step(self, rewards: np.ndarray) -> np.ndarray:
        """The part of each outcome's reward (U, T) that is for its move, and not for an ending."""
        return rewards[:, self._step_of] * self._goes_on[self._step_of]

    def dynamics(
        self, patches: np.ndarray, area: int, untried: np.ndarray | None = None
    ) -> Dynamics:
        """What the planner needs for maps of some area.

        Args:
            patches: (U, F).
            area: H × W.
            untried: Actions (U, O × A) to plan with as if they ended the episode at its best.
        """
        (worst, best), (dearest, cheapest) = self.reward_range, self._step_rewards
        gamma = 1.0 if cheapest < 0 else FREE_STEP_DISCOUNT
        if self.gamma is not None and (self.gamma < 1 or cheapest < 0):
            gamma = self.gamma
        longest_walk = min(self.poses * area, 1 / max(1 - gamma, 1e-12))
        floor = 2 * min(0.0, worst, dearest) * longest_walk - (best - worst) * 1e-3

        chances, rewards = self.predict(patches)
        for_ending = rewards - self._for_the_step(rewards)
        fails = self._jumps | ~self._goes_on & (for_ending < self._least_success)
        # Where a jump leads is unknown, so it is taken to be followed by the longest of walks.
        paid = rewards + self._jumps * min(0.0, dearest) * self.poses * self._area
        expected = self._for_each_action(chances * paid)
        expected[self._for_each_action(chances) == 0] = floor
        if untried is not None:
            expected[untried] = best + (best - worst or 1.0) / 2
            chances = chances * ~untried[:, self._choices]
        return Dynamics(
            self.outcomes.numpy()[self._goes_on, :ENDS],
            chances[:, self._goes_on],
            expected.reshape(-1, self.poses, self.actions),
            self._for_each_action(chances * fails).reshape(-1, self.poses, self.actions),
            gamma,
            floor,
            -min(0.0, cheapest) + 1e-300,
        )

    def sure_dynamics(self, patches: np.ndarray, area: int) -> Dynamics:
        """``dynamics`` for a floor that no longer slips.

        The best policy under slip may wait for a lucky slip, or give a long walk up. Here an action
        does what it usually does on open floor, if it can, and else what is likeliest. The policy
        always goes on to one of the best endings, by the way of the least expected losses.
        """
        (worst, best), (_, cheapest) = self.reward_range, self._step_rewards
        prize, least = max(best, 0.0), -cheapest if cheapest < 0 else 1e-3 * (best - worst or 1.0)
        chances, rewards = self.predict(patches)
        for_steps = self._for_the_step(rewards)
        fails = ~self._goes_on & (rewards - for_steps < prize / 2 - 1e-3 * least)
        losses = np.where(fails, prize - rewards, -for_steps)
        losses = self._for_each_action(chances * (losses + self._jumps * least * area))
        losses = losses.clip(min=least)
        floor = -2 * losses.max() * self.poses * area

        usual = self._likeliest(self.predict(np.zeros_like(patches[:1]))[0])[:, self._step_of]
        sure = self._likeliest(chances + usual * (chances > 0)) * ~(fails | self._jumps)
        expected = np.where(self._for_each_action(sure) > 0, -losses, floor)
        expected = expected.reshape(-1, self.poses, self.actions)
        outcomes = self.outcomes.numpy()[self._goes_on, :ENDS]
        return Dynamics(outcomes, sure[:, self._goes_on], expected, 0 * expected, 1.0, floor, least)

    def _likeliest(self, chances: np.ndarray) -> np.ndarray:
        """1 for each action's likeliest outcome, if it has any, and 0 for the others. (U, T)."""
        marks, each = np.zeros_like(chances), np.arange(len(chances))
        for first, last in itertools.pairwise([*self._firsts, len(self._choices)]):
            marks[each, first + chances[:, first:last].argmax(axis=1)] = 1
        return marks * (chances > 0)

    def _load_from_state_dict(self, *arguments: Any) -> None:
        super()._load_from_state_dict(*arguments)
        # Kernels check no bounds.
        outcomes, (features, sides) = self.outcomes.numpy(), self.links.numpy().T
        lowest = 0, 0, 0, -REACH, -REACH, 0
        highest = self.poses - 1, self.actions - 1, self.poses - 1, REACH, REACH, JUMPS
        onward = (sides > np.arange(len(sides))) & (sides + 1 < len(sides))
        inner = (features >= 0) & (features < self.features) & onward
        sound = (
            ((lowest <= outcomes) & (outcomes <= highest)).all()
            and np.array_equal(outcomes, np.unique(outcomes, axis=0))
            and 2 * len(outcomes) <= len(sides) == len(self.means)
            and (inner | (features == trees.LEAF)).all()
            and len(np.unique(sides[inner])) == inner.sum()
        )
        if not sound:
            raise ValueError("the model's trees are damaged; train the agent again")
        self._index()


def events_of(
    before: np.ndarray, actions: np.ndarray, after: np.ndarray, ended: np.ndarray
) -> np.ndarray:
    """Transitions between states (B, 3) as rows of ``EVENT``.

    A patch cannot explain a jump to somewhere far away, so all of those are one outcome.
    """
    events = np.column_stack(
        [before[:, 0], actions, after[:, 0], after[:, 1:] - before[:, 1:], ended]
    )
    far = np.abs(events[:, DOWN:ENDS]).max(axis=1) > REACH
    events[far, NEXT_POSE], events[far, DOWN:ENDS] = before[far, 0], 0
    events[far & (events[:, ENDS] == 0), ENDS] = JUMPS
    return events

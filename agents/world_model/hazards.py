"""Planning through time among things that drift.

The plan for the map without them gives Q and V. What they take from that is a loss L, found by
value iteration back through a forecast of T steps, from L = 0:

    Qₜ(s, a) = Q(s, a) − Σ p [risk × (r + γV(s′) − the hazard's reward) + (1 − risk) γLₜ₊₁(s′)]
    Lₜ(s) = V(s) − maxₐ Qₜ(s, a)

The sum is over the action's outcomes. A risk is the chance that a drifting mark ends the step, to
the power t + 1. So one that is unsure counts for less the later it comes, since the agent will have
seen more by then. At face value, far risks would make it wait for ever.
"""

from typing import NamedTuple

import numpy as np

from agents.world_model.drift import PATCH
from agents.world_model.experience import DOWN, ENDS, NEXT_POSE, RIGHT
from agents.world_model.rules import Rules
from agents.world_model.situations import NEAR, SLOTS
from agents.world_model.walks import RARE
from gridnav_env.jit import inline, kernel


class Hazards(NamedTuple):
    """The N marks that end an episode, by where they are once the step has been taken.

    Attributes:
        marks: The displacement that each ends, its (row, col) from where the step began, and its
            channel, (N, 4).
        chances: That it does so, (N,).
        rewards: What the step then pays, (N,).
        displacements: A number for that of each outcome, (T,).
    """

    marks: np.ndarray
    chances: np.ndarray
    rewards: np.ndarray
    displacements: np.ndarray

    @classmethod
    def of(cls, rules: Rules, drifting: np.ndarray) -> Hazards:
        """Asks the rules about open floor with one mark, for each place and drifting channel.

        What holds for one action is taken to hold for any that makes the same displacement.
        """
        marks = [(place, channel) for place in range(len(NEAR)) for channel in drifting.tolist()]
        situations = np.zeros((len(marks) + 1, SLOTS, rules.channels), np.uint8)
        for row, (place, channel) in enumerate(marks):
            situations[row, NEAR[place], channel] = 1
        (chances, rewards), outcomes = rules.predict(situations), rules.outcomes.numpy()
        _, displacements = np.unique(outcomes[:, DOWN : RIGHT + 1], False, True, axis=0)
        displacements = displacements.ravel()
        alike = (rules.choices[:, None] == rules.choices) & (
            displacements[:, None] == displacements
        )
        shares = chances * (outcomes[:, ENDS] == 1) / np.maximum(chances @ alike, RARE)
        added, found = shares[:-1] - shares[-1], {}
        for row, outcome in sorted(np.argwhere(added > RARE).tolist(), key=lambda at: added[*at]):
            key = displacements[outcome], *PATCH[marks[row][0]], marks[row][1]
            found[key] = added[row, outcome], rewards[row, outcome]  # The surest comes last.
        sureness, paid = np.array(list(found.values())).reshape(-1, 2).T.copy()
        return cls(np.array(list(found), int).reshape(-1, 4), sureness, paid, displacements)


class Still(NamedTuple):
    """What is known of a map without the things that drift.

    Attributes:
        plan: Q − V for each action and then V, (O, H, W, A + 1).
        kinds: Each cell's, (H, W).
        outcomes: The rules', (T, 7).
        spans: Likewise.
        chances: Of each outcome at each kind of cell, (U, T).
        rewards: Likewise.
        discount: γ.
    """

    plan: np.ndarray
    kinds: np.ndarray
    outcomes: np.ndarray
    spans: np.ndarray
    chances: np.ndarray
    rewards: np.ndarray
    discount: float


@kernel
def through_time(
    still: Still, hazards: Hazards, forecast: np.ndarray, box: tuple[int, ...]
) -> np.ndarray:
    """The plan among the marks of a forecast (T, H + 2, W + 2, C), which has a ring around the map.

    It holds for the cells of a ``box``, which is (top, left, bottom, right).
    """
    poses, rows, cols, _ = still.plan.shape
    plan = still.plan.copy()
    losses = np.zeros(still.plan.shape[:3])
    actions, (risks, paid) = plan.shape[3] - 1, np.zeros((2, len(still.outcomes)))
    for time in range(len(forecast) - 1, -1, -1):
        later, losses = losses, np.zeros_like(losses)
        for row in range(max(box[0] - time, 0), min(box[2] + time, rows)):
            for col in range(max(box[1] - time, 0), min(box[3] + time, cols)):
                risks[:] = paid[:] = 0
                for number in range(len(hazards.marks)):
                    move, down, right, channel = hazards.marks[number]
                    risk = (
                        hazards.chances[number]
                        * forecast[time, row + 1 + down, col + 1 + right, channel]
                    )
                    risks[move] += risk
                    paid[move] += risk * hazards.rewards[number]
                for pose in range(poses):
                    state, scores = (pose, row, col), plan[pose, row, col]
                    for action in range(actions):
                        scores[action] = still.plan[state][action] - _loss(
                            still, hazards, (risks, paid), later, state, action, time
                        )
                    losses[state] = -scores[:actions].max()
                    scores[:actions] += losses[state]
                    scores[actions] = still.plan[state][actions] - losses[state]
    return plan


@inline
def _loss(
    still: Still,
    hazards: Hazards,
    by_move: tuple[np.ndarray, np.ndarray],
    later: np.ndarray,
    state: tuple[int, int, int],
    action: int,
    time: int,
) -> float:
    """The equation's sum, from each displacement's chance of a hazard and its expected reward."""
    (risks, paid), (pose, row, col), (_, rows, cols) = by_move, state, later.shape
    kind, choice, total = still.kinds[row, col], pose * (still.plan.shape[3] - 1) + action, 0.0
    for number in range(still.spans[choice], still.spans[choice + 1]):
        if not still.chances[kind, number]:
            continue
        outcome, move = still.outcomes[number], hazards.displacements[number]
        after = np.int64(outcome[NEXT_POSE]), row + outcome[DOWN], col + outcome[RIGHT]
        goes_on = outcome[ENDS] == 0 and 0 <= after[1] < rows and 0 <= after[2] < cols
        loss = still.discount * later[after] if goes_on else 0.0
        if risks[move]:
            value = still.discount * still.plan[after][-1] if goes_on else 0.0
            forgone = still.rewards[kind, number] + value - paid[move] / risks[move]
            loss += min(1.0, risks[move]) ** (time + 1) * max(0.0, forgone - loss)
        total += still.chances[kind, number] * loss
    return total

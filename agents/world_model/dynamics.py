"""What value iteration plans on, on a static map: the rules as tables by kind of cell."""

import itertools

import numpy as np

from agents.layers.expectation import Dynamics
from agents.world_model.experience import ENDS, JUMPS
from agents.world_model.rules import Rules

FREE_STEP_DISCOUNT = 0.99
"""γ in a world where steps cost nothing, and so an agent would have no reason to hurry."""
NOMINAL_STEP = 1e-3
"""What a free step is charged where nothing is discounted, as a share of the rewards' range."""


def discount(rules: Rules) -> float:
    """γ. It can be 1 only where every step costs something."""
    steps_cost = rules.payoffs.steps[-1] < 0
    if rules.gamma is not None and (rules.gamma < 1 or steps_cost):
        return rules.gamma
    return 1.0 if steps_cost else FREE_STEP_DISCOUNT


def dynamics(
    rules: Rules, situations: np.ndarray, areas: tuple[int, int], untried: np.ndarray | None = None
) -> Dynamics:
    """The learned chances and rewards, for the best expected return.

    Args:
        rules: They must ``fit_value_iteration``.
        situations: Of each kind of cell, (U, 26, C).
        areas: H × W of the maps that it learned on, and of those that it plans on.
        untried: Actions (U, O × A) to plan with as if they ended the episode better than any does.
    """
    payoffs, ends = rules.payoffs, rules.outcomes.numpy()[:, ENDS]
    dearest, cheapest = max(0.0, -payoffs.steps[0]), max(0.0, -payoffs.steps[-1])
    gamma = discount(rules)
    # No walk visits a state twice, and none is felt past the discount's horizon. The floor lies
    # below one that has the worst reward at every step.
    horizon = min(rules.poses * areas[1], 1 / (1 - gamma) if gamma < 1 else np.inf)
    floor = 2 * min(0.0, payoffs.worst) * horizon - NOMINAL_STEP * payoffs.span

    chances, rewards = rules.predict(situations)
    for_ending = rewards - _for_the_step(rules, rewards)
    fails = (ends == JUMPS) | (ends == 1) & (for_ending < payoffs.least_success)
    # Where a jump leads is unknown, so it is taken to be followed by the longest walk that it knew.
    rewards = rewards - (ends == JUMPS) * dearest * rules.poses * areas[0]
    expected = _by_action(rules, chances * rewards)
    expected[_by_action(rules, chances) == 0] = floor
    if untried is not None:
        expected[untried.reshape(expected.shape)] = payoffs.best + payoffs.span / 2
        chances = chances * ~untried[:, rules.choices]
    failures = _by_action(rules, chances * fails)
    return Dynamics(*_going_on(rules, chances), expected, failures, gamma, floor, cheapest)


def sure_dynamics(rules: Rules, situations: np.ndarray, area: int) -> Dynamics:
    """For a route on a floor that no longer slips.

    The best policy under slip may wait for a lucky slip. Here an action has one outcome: what it
    usually does on open floor, if it can, and else its likeliest. Its reward is −Σ p × loss over
    its real outcomes. A step loses its cost, and a failure the prize that it forgoes. So the route
    always goes on to one of the best endings, by the way of the least expected loss.
    """
    payoffs, ends = rules.payoffs, rules.outcomes.numpy()[:, ENDS]
    prize = max(payoffs.best, 0.0)
    least_loss = -payoffs.steps[-1] if payoffs.steps[-1] < 0 else NOMINAL_STEP * payoffs.span
    chances, rewards = rules.predict(situations)
    for_steps = _for_the_step(rules, rewards)
    fails = (ends != 0) & (rewards - for_steps < prize / 2 - NOMINAL_STEP * least_loss)
    losses = np.where(fails, prize - rewards, -for_steps) + (ends == JUMPS) * least_loss * area
    losses = _by_action(rules, chances * losses).clip(min=least_loss)
    floor = -2 * losses.max() * rules.poses * area

    on_open_floor, _ = rules.predict(np.zeros_like(situations[:1]))
    usual = _likeliest(rules, on_open_floor)[:, rules.plain_outcomes]
    sure = _likeliest(rules, chances + usual * (chances > 0)) * ~(fails | (ends == JUMPS))
    expected = np.where(_by_action(rules, sure) > 0, -losses, floor)
    return Dynamics(*_going_on(rules, sure), expected, 0 * expected, 1.0, floor, least_loss)


def _going_on(rules: Rules, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes that end nothing, and their chances."""
    outcomes = rules.outcomes.numpy()
    return outcomes[outcomes[:, ENDS] == 0, :ENDS], chances[:, outcomes[:, ENDS] == 0]


def _by_action(rules: Rules, amounts: np.ndarray) -> np.ndarray:
    """Sums over the outcomes: (U, T) to (U, O, A)."""
    totals = np.zeros((len(amounts), rules.poses * rules.actions))
    if amounts.size:
        (known,) = np.nonzero(np.diff(rules.spans))
        totals[:, known] = np.add.reduceat(amounts, rules.spans[known], axis=1)
    return totals.reshape(-1, rules.poses, rules.actions)


def _for_the_step(rules: Rules, rewards: np.ndarray) -> np.ndarray:
    """The part of each outcome's reward (U, T) that is for its move, and not for an ending."""
    return rewards[:, rules.plain_outcomes] * (
        rules.outcomes.numpy()[rules.plain_outcomes, ENDS] == 0
    )


def _likeliest(rules: Rules, chances: np.ndarray) -> np.ndarray:
    """1 for each action's likeliest outcome, if it has any, and 0 for the others. (U, T)."""
    marks, each = np.zeros_like(chances), np.arange(len(chances))
    for first, last in itertools.pairwise(np.unique(rules.spans)):
        marks[each, first + chances[:, first:last].argmax(axis=1)] = 1
    return marks * (chances > 0)

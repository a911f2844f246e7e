"""Decision trees on binary features, pruned by minimum description length.

A grid's rules are short: "this move works unless one of these three cells is a wall". A tree can
state that exactly after a few examples, with chances of exactly 0 and 1, and then holds for patches
that it has never seen.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

LEAF = -1
_DEEPEST = 32
ROUNDING = 1e-5
"""Of a float32 reward, as a share. An exact fit is not split on its last digits."""

Evidence = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The nats that each split saves, from the moments of a node (3,) and of its splits' marked sides
(F, 3). Moments are a count, a sum and a sum of squares."""


def evidence_on_chances(node: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For an event that is, with equal prior chance, impossible, certain, or anything between."""
    from scipy.special import betaln

    def code_length(moments: np.ndarray) -> np.ndarray:
        count, hits = moments[..., 0], moments[..., 1]
        certain = (hits == 0) | (hits == count)
        return math.log(3) - np.where(certain, 0, betaln(hits + 1, count - hits + 1))

    return code_length(node) - code_length(marked) - code_length(node - marked)


def evidence_on_amounts(
    node: np.ndarray, marked: np.ndarray, noise: float = ROUNDING
) -> np.ndarray:
    """For a number with normal noise, of at least a share of itself: Schwarz's criterion."""

    def squared_error(moments: np.ndarray) -> np.ndarray:
        count, total, squares = moments[..., 0], moments[..., 1], moments[..., 2]
        return np.maximum(0, squares - total**2 / np.maximum(count, 1))

    least = noise**2 * node[2]
    remaining = squared_error(marked) + squared_error(node - marked)
    shrinkage = (squared_error(node) + least) / (remaining + least)
    return (node[0] * np.log(shrinkage) - math.log(node[0])) / 2


class Node(NamedTuple):
    """A subtree: its mean, and unless it is a leaf its feature and both sides, unmarked first."""

    mean: float
    feature: int = LEAF
    sides: tuple[Node, ...] = ()
    saving: float = 0.0


def best_tree(
    features: np.ndarray,
    moments: np.ndarray,
    evidence: Evidence,
    likely: np.ndarray,
    surcharges: np.ndarray | float = 0.0,
) -> Node:
    """The tree for rows of features (N, F), from the moments (N, 3) of what was seen at each.

    The ``likely`` features are cheaper to name. It is grown twice, on all features and on those
    alone, since a greedy first split can hide a shorter tree. ``surcharges`` (F,) are further nats
    for naming each.
    """
    everything = np.arange(features.shape[1])
    naming = surcharges + np.where(
        np.isin(everything, likely), math.log(len(likely) or 1), math.log(len(everything))
    )
    subsets = [one for one in (likely, everything) if len(one)]
    found = [_grow(features[:, one], one, naming[one], moments, evidence, 0) for one in subsets]
    return max(found, key=lambda tree: tree.saving)


def _grow(
    features: np.ndarray,
    names: np.ndarray,
    naming: np.ndarray,
    moments: np.ndarray,
    evidence: Evidence,
    depth: int,
) -> Node:
    node = moments.sum(axis=0)
    leaf = Node(node[1] / node[0])
    if depth == _DEEPEST or node[2] - node[1] * leaf.mean <= ROUNDING**2 * node[2]:
        return leaf
    marked = features.T @ moments
    divides = (marked[:, 0] > 0) & (marked[:, 0] < node[0])
    savings = np.where(divides, evidence(node, marked), -np.inf)
    best = int((savings - naming).argmax())
    # A split must pay for naming its feature, but its own splits may help it to.
    if savings[best] < naming[best] / 2:
        return leaf
    sides = tuple(
        _grow(features[side], names, naming, moments[side], evidence, depth + 1)
        for side in (features[:, best] == 0, features[:, best] != 0)
    )
    saving = savings[best] - naming[best] + sum(side.saving for side in sides)
    return Node(leaf.mean, int(names[best]), sides, saving) if saving > 0 else leaf


def product(first: Node, second: Node, known: tuple[tuple[int, int], ...] = ()) -> Node:
    """One tree for the product of two. It asks for no feature whose side is already ``known``."""
    if not first.sides:
        if first.mean == 0 or not second.sides:
            return Node(first.mean * second.mean)
        first, second = second, first
    if (side := dict(known).get(first.feature)) is not None:
        return product(first.sides[side], second, known)
    sides = tuple(
        product(branch, second, (*known, (first.feature, side)))
        for side, branch in enumerate(first.sides)
    )
    return Node(first.mean * second.mean, first.feature, sides)


def is_forest(features: np.ndarray, sides: np.ndarray, count: int) -> bool:
    """Whether stored nodes (M,) ask one of so many features, and each has later sides of its own.

    Kernels check no bounds.
    """
    onward = (sides > np.arange(len(sides))) & (sides + 1 < len(sides))
    inner = (features >= 0) & (features < count) & onward
    return (inner | (features == LEAF)).all() and len(np.unique(sides[inner])) == inner.sum()


def flatten(trees: list[Node]) -> tuple[np.ndarray, np.ndarray]:
    """Each node's feature and first side (M, 2), and its mean (M,). The roots come first."""
    nodes, links = list(trees), []
    for node in nodes:
        links.append((node.feature, len(nodes)))
        nodes += node.sides
    return np.array(links, np.int32).reshape(-1, 2), np.array([node.mean for node in nodes])

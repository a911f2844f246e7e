"""The planners, by name."""

import inspect
from typing import Any

from agents.planners.base import Planner
from agents.planners.converged import Converged
from agents.planners.gppn import GPPN
from agents.planners.hvin import HierarchicalVIN
from agents.planners.reactive import CNN, FCN
from agents.planners.vin import VIN
from gridnav_env import checks

PLANNERS: dict[str, type[Planner]] = {
    "vin": VIN,
    "converged": Converged,
    "hvin": HierarchicalVIN,
    "gppn": GPPN,
    "fcn": FCN,
    "cnn": CNN,
}


def planner_options(name: str) -> dict[str, Any]:
    """A planner's options, with their defaults."""
    lineage = PLANNERS[checks.one_of("planner", name, PLANNERS)].__mro__
    signatures = [inspect.signature(kind) for kind in lineage[: lineage.index(Planner)]]
    return {
        option.name: option.default
        for signature in reversed(signatures)
        for option in signature.parameters.values()
        if option.default is not option.empty
    }


def make_planner(name: str, shape: tuple[int, int, int], moves: int, **options: Any) -> Planner:
    """Builds a planner, and refuses by name an option that it does not have."""
    known = planner_options(name)
    if unknown := sorted(options.keys() - known.keys()):
        takes = ", ".join(known) or "none"
        raise ValueError(f"the {name} planner has no option {unknown[0]!r}; it takes {takes}")
    return PLANNERS[name](shape, moves, **options)

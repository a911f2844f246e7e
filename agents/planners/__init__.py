"""The planners, by name."""

import inspect
from typing import Any

from agents.planners.base import Planner
from agents.planners.converged import Converged
from agents.planners.encoders import Encoder
from agents.planners.forecasting import ForecastingVIN
from agents.planners.gppn import GPPN
from agents.planners.hvin import HierarchicalVIN
from agents.planners.reactive import CNN, FCN
from agents.planners.vin import VIN
from gridnav_env import checks
from gridnav_env.dynamics.motion import Motion

PLANNERS: dict[str, type[Planner]] = {
    "vin": VIN,
    "converged": Converged,
    "hvin": HierarchicalVIN,
    "gppn": GPPN,
    "fcn": FCN,
    "cnn": CNN,
}
_AMONG_MOVERS = {"vin": ForecastingVIN, "converged": None, "hvin": None}
"""What stands in for a planner there. Any other takes the movers' planes like the rest."""


def _arguments(name: str) -> dict[str, Any]:
    """The arguments that have defaults, in a planner's class and in those that it extends."""
    lineage = PLANNERS[checks.one_of("planner", name, PLANNERS)].__mro__
    signatures = [inspect.signature(kind) for kind in lineage[: lineage.index(Planner)]]
    return {
        option.name: option.default
        for signature in reversed(signatures)
        for option in signature.parameters.values()
        if option.default is not option.empty
    }


def planner_options(name: str) -> dict[str, Any]:
    """A planner's options, which are plain data, with their defaults."""
    return {option: value for option, value in _arguments(name).items() if option != "encoder"}


def make_planner(
    name: str, shape: tuple[int, int, int], motion: Motion, encoder: Encoder | None, **options: Any
) -> Planner:
    """Builds a planner, and refuses by name an option that it does not have."""
    known = planner_options(name)
    if unknown := sorted(options.keys() - known.keys()):
        takes = ", ".join(known) or "none"
        raise ValueError(f"the {name} planner has no option {unknown[0]!r}; it takes {takes}")
    if encoder is not None:
        if "encoder" not in _arguments(name):
            raise ValueError(
                f"the {name} planner takes no features extractor; use vin or converged"
            )
        options["encoder"] = encoder
    kind = _AMONG_MOVERS.get(name, PLANNERS[name]) if motion.waits else PLANNERS[name]
    if kind is None:
        raise ValueError(f"the {name} planner cannot plan among movers; use vin, or drop movers")
    return kind(shape, motion, **options)

"""Planning as torch layers: tensors in and out, for any network.

Each has a readable torch definition and a CPU kernel, which a test ties to it.
"""

from agents.layers.distance import distance_map
from agents.layers.value_iteration import ValueIteration

__all__ = ["ValueIteration", "distance_map"]

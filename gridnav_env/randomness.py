"""SplitMix64 (Steele, Lea and Flood, 2014): the same numbers from a seed on every machine.

``rng`` is any numpy record with a uint64 field ``stream``, such as an episode.
"""

from typing import Any

import numpy as np

from gridnav_env.jit import inline

Record = Any
RNG = np.dtype([("stream", np.uint64)])
INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def scramble(bits: Any) -> Any:
    """Hashes uint64 to uint64, one to one. It takes arrays too."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


mix = inline(scramble)


@inline
def uniform(rng: Record) -> float:
    """A float in [0, 1)."""
    rng.stream += INCREMENT
    return float(np.int64(mix(rng.stream) >> np.uint64(11))) * 2.0**-53


@inline
def below(rng: Record, count: int) -> int:
    """An int in [0, count)."""
    return int(uniform(rng) * count)

"""Map files. No reader runs code from a file, or allocates past the limits in ``checks``."""

from gridnav_env.maps.files import GridMap
from gridnav_env.maps.readers import READERS, as_map, read_map

__all__ = ["READERS", "GridMap", "as_map", "read_map"]

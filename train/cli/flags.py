"""What the commands share: taking their flags, and speaking to the user."""

import sys
from pathlib import Path
from typing import Any

from gridnav_env.maps import read_map
from gridnav_env.maps.stacks import read_collection
from gridnav_env.maps.zones import characters_of

Flags = dict[str, Any]


def take(flags: Flags, *names: str) -> Flags:
    """Removes and returns those of some flags that were given."""
    return {name: flags.pop(name) for name in names if name in flags}


def take_map(flags: Flags) -> Any:
    """Reads the map, if there is one."""
    legend = take(flags, "walls", "unknown")
    if "map" not in flags:
        for name in legend:
            raise ValueError(f"--{name} says how to read a map's file; give --map too")
        return None
    path = Path(flags.pop("map")).expanduser()
    if path.is_dir():
        return read_collection(path, **legend)
    return read_map(path, **legend, zones=characters_of(flags.get("zones")))


def say(message: str) -> None:
    """On stderr, which leaves stdout to results."""
    print(message, file=sys.stderr)


def new_file(name: str | Path) -> Path:
    """A path, unless something is there already."""
    if (path := Path(name).expanduser()).exists():
        raise FileExistsError(f"{path} exists; remove it, or choose another name")
    return path

"""No command writes over a file that it reads."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gridnav_env.maps import read_map
from gridnav_env.maps.zones import characters_of

_INPUTS = {
    "map": "the map itself",
    "keepout": "the keep-out mask",
    "costs": "the cost map that is read",
    "zones": "a zone's mask",
    "agent": "the agent",
}
"""Of the commands that replace a file. The others write only new files, or into a run's folder."""


def refuse_to_overwrite_inputs(flags: dict[str, Any]) -> None:
    """Links and other names for the same file count too."""
    outputs = [("--out", Path(flags["out"]))] if "out" in flags else []
    if costs := flags.get("save_costs"):
        outputs += [
            ("--save-costs", path) for path in (Path(costs), Path(costs).with_suffix(".pgm"))
        ]
    flags = flags | {"zones": [one for one in flags.get("zones", ()) if not characters_of(one)]}
    for flag, output in outputs:
        if (output := output.expanduser()).is_file():
            for name, what in _INPUTS.items():
                if any(map(output.samefile, _files(flags.get(name, [])))):
                    raise FileExistsError(f"{output} is {what}; choose another {flag}")


def _files(given: str | list[str]) -> Iterator[Path]:
    """A folder stands for its files, and a ROS map for its image too."""
    for name in [given] if isinstance(given, str) else given:
        path = Path(name).expanduser()
        for file in filter(Path.is_file, path.iterdir() if path.is_dir() else [path]):
            yield file
            if file.suffix.lower() in (".yaml", ".yml") and (image := read_map(file).image):
                yield image

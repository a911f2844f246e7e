"""Comparisons over seeds. The TOML files here are the named experiments."""

from pathlib import Path

NAMED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

"""The ``gridnav`` command: a thin layer over functions that a notebook can call."""

from train.cli.entry import main

__all__ = ["main"]

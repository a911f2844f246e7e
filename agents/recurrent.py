"""The import path by which SB3 zip files of GridNav 0.1 name ``RecurrentPolicy``."""

from agents.policies.recurrent import RecurrentPolicy

__all__ = ["RecurrentPolicy"]

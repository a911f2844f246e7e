"""The faces that Stable-Baselines3 sees.

SB3's zip files name a policy by its import path, so these names are part of a stored format.
"""

from agents.policies.planning import QCriticPolicy, VINPolicy, VINQPolicy

__all__ = ["QCriticPolicy", "VINPolicy", "VINQPolicy"]

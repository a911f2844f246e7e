"""Keeping the rules in SB3's zip files true.

A zip holds a model's spaces but not its env, so the observation space carries the rules. But
``set_env`` and ``load(env=...)`` keep the old space, a wrapper passes the space on as it is, and
SB3 tells neither the env nor the policy. So ``save`` itself is made to look at the env first.
"""

import contextlib
import functools
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm

from agents.training_env import describe, stamped


def record_rules_on_save() -> None:
    """Extends ``BaseAlgorithm.save``. A model that never met GridNav is saved as ever."""
    plain_save = BaseAlgorithm.save

    @functools.wraps(plain_save)
    def save(model: BaseAlgorithm, *arguments: Any, **options: Any) -> None:
        if model.env is not None and "gridnav_settings" in vars(model.observation_space):
            # Workers that were closed cannot answer, and that must not lose the model.
            with contextlib.suppress(OSError, EOFError):
                model.observation_space = stamped(model.observation_space, describe(model.env))
        plain_save(model, *arguments, **options)

    BaseAlgorithm.save = save  # type: ignore[method-assign, assignment]

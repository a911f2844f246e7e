"""The faces that Stable-Baselines3 sees.

SB3's zip files name a policy by its import path, so these names are part of a stored format.
"""

from agents.policies.base import GridPolicy
from agents.policies.maskable import MaskableVINPolicy
from agents.policies.model import ModelPolicy
from agents.policies.planning import QCriticPolicy, VINPolicy, VINQPolicy
from agents.policies.recurrent import RecurrentPolicy
from agents.policies.table import TablePolicy

POLICIES: dict[str, type[GridPolicy]] = {
    policy.__name__: policy
    for policy in (
        VINPolicy,
        VINQPolicy,
        QCriticPolicy,
        RecurrentPolicy,
        TablePolicy,
        ModelPolicy,
        MaskableVINPolicy,
    )
}
"""Those that an agent's file may name."""

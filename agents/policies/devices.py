"""Keeping ``device="auto"`` on the CPU, where the kernels are the faster choice."""

import inspect

import torch
from stable_baselines3.common.base_class import BaseAlgorithm


def settle_auto_device() -> None:
    """Moves the algorithm that is building a policy to the CPU, if its device was ``"auto"``.

    SB3 turns "auto" into "cuda" before it builds the policy, and keeps no record of the request.
    The callers' arguments are the only place where it can still be told from a deliberate "cuda".
    """
    frame = inspect.currentframe() if torch.cuda.is_available() else None
    while frame is not None:
        names = frame.f_locals
        # Constructors call the algorithm "self", and SB3's load() calls it "model".
        model = names.get("model" if frame.f_code.co_name == "load" else "self")
        if isinstance(model, BaseAlgorithm) and "device" in names:
            if names["device"] == "auto":
                buffers = [vars(model).get(f"{kind}_buffer") for kind in ("rollout", "replay")]
                for holder in (model, *filter(None, buffers)):
                    holder.device = torch.device("cpu")
            return
        frame = frame.f_back

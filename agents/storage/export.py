"""A VIN as ONNX."""

import copy
import logging
import os
import warnings
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize
from torch import Tensor, nn

from agents.agent import Agent
from agents.storage.agent_files import as_agent
from agents.storage.files import write_atomically
from gridnav_env.grid import TERRAIN, Cell
from gridnav_env.simulator import Simulator

_EXPORTABLE = "vin", "hvin"
_MOST_ITERATIONS = 1024
"""The check runs every step at every cell, which takes minutes beyond this."""


class _Logits(nn.Module):
    """A policy's logits, behind the arithmetic of any ``VecNormalize``."""

    def __init__(self, network: Any, normaliser: Any) -> None:
        super().__init__()
        self.network, self.clip = network, normaliser and normaliser.clip_obs
        if normaliser is not None:
            moments = normaliser.obs_rms
            self.mean = nn.Buffer(torch.tensor(moments.mean))
            self.deviation = nn.Buffer(torch.tensor(np.sqrt(moments.var + normaliser.epsilon)))

    def forward(self, observations: Tensor) -> Tensor:
        if self.clip is not None:
            observations = ((observations - self.mean) / self.deviation).clamp(
                -self.clip, self.clip
            )
        return self.network.planner.logits(self.network.plan_in_torch(observations)[0])


def _normaliser(source: Any, agent: Agent, size: Cell) -> VecNormalize | None:
    """What a model's observations pass through. Any wrapper that cannot be exported is refused."""
    origin = agent.origin
    if origin.settings is None or not origin.foreign:
        return None
    normaliser = source.get_vec_normalize_env() if isinstance(source, BaseAlgorithm) else None
    if origin.foreign != ("VecNormalize",) or normaliser is None or not normaliser.norm_obs:
        raise ValueError(
            f"the file would leave out {', '.join(origin.foreign)}, which this agent learned "
            "through; export a model whose env has VecNormalize alone, or export its .policy and "
            "apply the wrappers yourself"
        )
    if size != origin.settings.size:
        raise ValueError("VecNormalize has statistics for one size alone; drop size")
    return normaliser


def export_onnx(agent: Any, path: str | os.PathLike[str], size: Any = None) -> None:
    """Writes a VIN that takes float32 ``observations`` (B, P, H, W) and gives ``logits`` (B, A).

    A model's ``VecNormalize`` is part of the file, which thus takes the env's own observations.
    The file is written only if onnxruntime gives the agent's own logits on sample tasks.

    Args:
        agent: As for ``evaluate``.
        path: The file.
        size: The maps' side, or (rows, cols). By default the size that it learned at.
    """
    source, agent = agent, as_agent(agent)
    blueprint = agent.policy.blueprint if agent.abilities.imitates == "states" else {}
    if blueprint.get("planner") not in _EXPORTABLE:
        raise ValueError(
            "only a VIN can be exported, since it plans for a fixed number of steps; use an agent "
            "with the vin or hvin planner"
        )
    changes = {} if size is None else {"size": size, "start": None, "goal": None}
    if agent.origin.settings is None:  # Its planes only serve as samples, so any kind will do.
        changes["terrain"] = (1.0,) * (agent.policy.planes.map_shape[0] - TERRAIN)
    settings = agent.world(**changes)
    normaliser = _normaliser(source, agent, settings.size)
    if (steps := blueprint["iterations"] or sum(settings.size)) > _MOST_ITERATIONS:
        raise ValueError(
            f"an exported VIN has at most {_MOST_ITERATIONS} iterations, and this one would have "
            f"{steps}; use a smaller size"
        )
    try:
        import onnxruntime
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise ValueError("export needs ONNX; install gridnav with its [onnx] extra") from error

    simulator = Simulator(settings.replace(split="train"), settings.how_many(2**14, 32, least=2))
    simulator.seed(0)
    simulator.reset()
    samples = torch.from_numpy(simulator.observe()).float()
    module = _Logits(copy.deepcopy(agent.policy.network), normaliser)
    module.float().cpu().eval().requires_grad_(False)
    model = _convert(module, samples)
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    (theirs,), ours = session.run(None, {"observations": samples.numpy()}), module(samples).numpy()
    if not np.allclose(theirs, ours, rtol=1e-3, atol=1e-4 * np.abs(ours).max()):
        raise FloatingPointError(
            "onnxruntime does not give this agent's logits; nothing was written"
        )
    write_atomically(path, model)


def _convert(module: nn.Module, samples: Tensor) -> bytes:
    from agents.storage import onnx_loop

    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)  # It lists the operators of packages that are not installed.
    try:
        with warnings.catch_warnings(action="ignore"):
            # Given a module, the ONNX exporter would trace the definition, step by step.
            batch = ({0: torch.export.Dim("batch")},)
            program = torch.onnx.export(
                torch.export.export(module, (samples,), dynamic_shapes=batch, strict=False),
                input_names=["observations"],
                output_names=["logits"],
                dynamic_shapes=batch,
                custom_translation_table=onnx_loop.TRANSLATIONS,
                dynamo=True,
                verbose=False,
            )
    finally:
        logger.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # These are stack traces, with the paths of the user's files.
    return program.model_proto.SerializeToString()

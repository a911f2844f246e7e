"""Agents on disk: one safetensors file, with JSON in its header. Nothing is pickled."""

import json
import os
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from agents.agent import Agent, as_agent
from agents.storage.files import check_version, write_atomically
from gridnav_env import checks
from gridnav_env.env import spaces_for
from gridnav_env.maps.files import decoding, reading
from gridnav_env.settings import Settings

FORMAT = 1
AGENT_FILE = "agent.safetensors"
SHIPPED = {
    path.stem: path
    for path in sorted((Path(__file__).parents[1] / "pretrained").glob("*.safetensors"))
}

_POLICY_MODULES = {
    "VINPolicy": "agents.policies.planning",
    "VINQPolicy": "agents.policies.planning",
    "QCriticPolicy": "agents.policies.planning",
    "RecurrentPolicy": "agents.policies.recurrent",
    "TablePolicy": "agents.algorithms.tabular",
}


def write_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    """Writes tensors with a JSON header, atomically."""
    copies = {
        name: one.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, one in tensors.items()
    }
    write_atomically(path, safetensors.torch.save(copies, {"gridnav": json.dumps(header)}))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Reads what ``write_tensors`` wrote."""
    with decoding("a file of save_agent's"), safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        return tensors, dict(json.loads(file.metadata()["gridnav"]))


def save_agent(model: Any, path: str | os.PathLike[str]) -> Path:
    """Saves a model's policy, and the rules that it learned under. Returns the file.

    Args:
        model: An SB3 model with one of this package's policies, or an ``Agent``.
        path: A file, or a folder (any path with no extension) to hold ``agent.safetensors``.
    """
    agent, file = as_agent(model), Path(path).expanduser()
    kind = checks.one_of("the policy to save", type(agent.policy).__name__, _POLICY_MODULES)
    header = {
        "format": FORMAT,
        "gridnav": metadata.version("gridnav"),
        "policy": kind,
        "options": agent.policy.blueprint,
        "settings": agent.settings.to_json(),
    }
    file = file / AGENT_FILE if file.is_dir() or not file.suffix else file
    write_tensors(file, agent.policy.state_dict(), header)
    return file


def load_agent(source: str | os.PathLike[str], device: str = "cpu") -> Agent:
    """Loads a file of ``save_agent``'s, a run folder, or a shipped agent by name.

    The names are ``"vin"`` and ``"converged"``. An agent of your own at such a path comes first.
    """
    path = Path(source).expanduser()
    path = path / AGENT_FILE if path.is_dir() else path
    if isinstance(source, str) and not path.exists():
        path = SHIPPED.get(source, path)
    if not path.exists():
        raise FileNotFoundError(
            f"no agent at {path}; give a run folder, a saved agent, or one of {', '.join(SHIPPED)}"
        )
    with reading(path):
        if path.suffix == ".zip":
            raise ValueError("it is SB3's format, with pickles; use PPO.load and then save_agent")
        weights, header = read_tensors(path)
        check_version("agent", header.get("format"), FORMAT)
        with decoding("an agent"), torch.random.fork_rng(devices=[]):
            settings = Settings.from_json(header["settings"])
            kind = checks.one_of("policy", header["policy"], _POLICY_MODULES)
            build = getattr(import_module(_POLICY_MODULES[kind]), kind)
            policy = build(*spaces_for(settings), None, **header["options"])
            policy.load_state_dict(weights)
        if not all(one.isfinite().all() for one in weights.values()):
            raise ValueError("its weights are not finite; train the agent again")
    return Agent(policy.to(device), settings)

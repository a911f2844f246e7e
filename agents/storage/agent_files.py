"""Agents on disk: one safetensors file, with JSON in its header. Nothing is pickled."""

import hashlib
import json
import os
import zipfile
from importlib import metadata
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import safetensors.torch
import torch
from gymnasium import spaces
from stable_baselines3.common.utils import check_for_correct_spaces
from torch import Tensor

from agents.agent import Agent, no_world
from agents.costs.base import Costs
from agents.costs.pictures import PictureCosts
from agents.policies import POLICIES
from agents.storage.files import check_version, write_atomically
from agents.training_env import TrainingEnv, describe
from gridnav_env import checks
from gridnav_env.dynamics.motion import MOTIONS
from gridnav_env.maps.files import decoding, reading
from gridnav_env.spaces import spaces_for
from gridnav_env.wrappers import ViewOnly, view_side

FORMAT = 3
AGENT_FILE = "agent.safetensors"
_STORABLE = {**POLICIES, "PictureCosts": PictureCosts}
_PRETRAINED = Path(__file__).parents[1] / "pretrained"
SHIPPED = {path.stem: path for path in _PRETRAINED.glob("*.safetensors")}


def write_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, Any]) -> None:
    """Writes tensors with a JSON header, which gains their checksum, atomically."""
    copies = {
        name: one.detach().cpu().clone(memory_format=torch.contiguous_format)
        for name, one in tensors.items()
    }
    text = json.dumps(header | {"checksum": _checksum(copies)})
    write_atomically(path, safetensors.torch.save(copies, {"gridnav": text}))


def _checksum(tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].reshape(-1).view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Reads what ``write_tensors`` wrote."""
    with decoding("a file of save_agent's"), safetensors.safe_open(path, "pt") as file:
        tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        header = dict(json.loads(file.metadata()["gridnav"]))
    if header.get("checksum") not in (None, _checksum(tensors)):
        raise ValueError("it is damaged, since its weights fail their checksum; use another copy")
    return tensors, header


def shipped_for(
    moves: int | str = 8,
    corner_cutting: bool = False,
    view_radius: int | None = None,
    hide_goal: bool = False,
    **_: Any,
) -> Path:
    """The shipped converged agent that comes nearest to some of the env's arguments."""
    if view_radius is not None:
        return SHIPPED["converged-hidden-goal" if hide_goal else "converged-fog"]
    moves = checks.one_of("moves", moves, MOTIONS)
    variant = f"-{moves}" if moves != 8 else "-corner-cutting" if corner_cutting else ""
    return SHIPPED[f"converged{variant}"]


def as_agent_or_costs(source: Any, **rules: Any) -> Agent | Costs:
    """Takes ``Costs``, an SB3 model or policy, anything with ``predict``, a path or a name.

    The names ``"converged"`` and ``"vin"`` stand for the shipped agent that fits the ``rules``.
    """
    if isinstance(source, str) and not (
        Path(source, AGENT_FILE).exists() or Path(source).is_file()
    ):
        if source == "converged":
            source = shipped_for(**rules)
        elif source == "vin" and rules.get("movers"):
            source = SHIPPED["vin-movers"]
    if isinstance(source, str | os.PathLike):
        return load_agent(source)
    return source if isinstance(source, Costs) else Agent.of(source)


def as_agent(source: Any, **rules: Any) -> Agent:
    """``as_agent_or_costs``, for a use that needs actions."""
    if not isinstance(found := as_agent_or_costs(source, **rules), Agent):
        raise ValueError(
            "costs from pictures give routes, and have no episodes; use plan or plan_route"
        )
    return found


def save_agent(model: Any, path: str | os.PathLike[str], env: Any = None, **settings: Any) -> Path:
    """Saves a model's policy, and the rules that it learned under. Returns the file.

    Args:
        model: An SB3 model with one of this package's policies, an ``Agent``, or what
            ``learn_costs`` returned.
        path: A file, or a folder (any path with no extension) to hold ``agent.safetensors``.
        env: The env to save it with, in place of the model's own. One that has none needs this.
        **settings: The same, as the env's arguments.
    """
    found, file = as_agent_or_costs(model), Path(path).expanduser()
    module: Any = found.policy if isinstance(found, Agent) else found
    header = {
        "format": FORMAT,
        "gridnav": metadata.version("gridnav"),
        "policy": checks.one_of("the policy to save", type(module).__name__, _STORABLE),
        "options": module.blueprint,
    }
    if isinstance(found, Agent):
        header |= _origin_to_save(found, env, settings).to_json()
        header["spaces"] = module.describe_spaces()
    file = file / AGENT_FILE if file.is_dir() or not file.suffix else file
    if zipfile.is_zipfile(file):
        raise FileExistsError(f"{file} is a zip file, perhaps SB3's; choose another name")
    # A part that torch.compile has wrapped keeps its weights under this name.
    weights = {name.replace("_orig_mod.", ""): one for name, one in module.state_dict().items()}
    write_tensors(file, weights, header)
    return file


def _origin_to_save(agent: Agent, env: Any, settings: dict[str, Any]) -> TrainingEnv:
    if env is not None and settings:
        raise ValueError("an env has its own arguments; give those, or env, not both")
    if settings:
        told = agent.origin._replace(settings=agent.world(**{"split": "train"} | settings))
    elif env is not None:
        is_view = isinstance(env, gym.Env) and view_side(env.observation_space)
        env = ViewOnly(env) if is_view else env
        check_for_correct_spaces(env, agent.policy.observation_space, agent.policy.action_space)
        told = describe(env)
    elif agent.has_no_world:
        raise no_world("save_agent")
    else:
        told = agent.origin
    return told.also(agent.origin.worlds)


def load_agent(
    source: str | os.PathLike[str], device: str = "cpu", features_extractor_class: Any = None
) -> Any:
    """Loads a file of ``save_agent``'s, a run folder, or a shipped agent by name.

    It gives an ``Agent``; or, for a file of costs from pictures, what ``learn_costs`` returned.

    Args:
        source: An agent of your own at such a path comes before a shipped one.
        device: As in torch.
        features_extractor_class: Your own encoder, if the agent has one. A file holds no code.
    """
    path = Path(source).expanduser()
    path = path / AGENT_FILE if path.is_dir() else path
    if isinstance(source, str) and not path.exists():
        path = SHIPPED.get(source, path)
    if not path.exists():
        raise FileNotFoundError(
            f"no agent at {path}; give a run folder, a saved agent, or one of "
            + ", ".join(sorted(SHIPPED))
        )
    with reading(path):
        if path.suffix == ".zip" and zipfile.is_zipfile(path):
            raise ValueError(
                "it is SB3's format, with pickles; open it by its algorithm, as in PPO.load, and "
                "then use save_agent"
            )
        weights, header = read_tensors(path)
        check_version("agent", header.get("format"), FORMAT)
        with decoding("an agent"), torch.random.fork_rng(devices=[]):
            found = _build(header, features_extractor_class)
            module = found.policy if isinstance(found, Agent) else found
            module.load_state_dict(weights)
        if not all(one.isfinite().all() for one in weights.values()):
            raise ValueError("its weights are not finite; train the agent again")
    module.to(device).eval()
    return found


def _build(header: dict[str, Any], extractor: Any) -> Agent | PictureCosts:
    """What a header describes, still untrained."""
    kind: Any = _STORABLE[checks.one_of("policy", header["policy"], _STORABLE)]
    options = dict(header["options"])
    if kind is PictureCosts:
        return PictureCosts(**options)
    if name := options.pop("features_extractor_class", None):
        if extractor is None:
            raise ValueError(
                "it has an encoder of its own; use load_agent(path, "
                f"features_extractor_class={name})"
            )
        options["features_extractor_class"] = extractor
    origin = TrainingEnv.from_json(header)
    return Agent(kind(*_spaces(header, origin), None, **options), origin)


def _spaces(header: dict[str, Any], origin: TrainingEnv) -> tuple[spaces.Space, spaces.Space]:
    if header["format"] == 1 and origin.settings is not None:
        return spaces_for(origin.settings)
    described = header["spaces"]
    actions = spaces.Discrete(checks.whole("the actions", described["actions"], 1, 2**15))
    if "view" in described:
        side = checks.whole("the view", described["view"], 3, checks.MAX_VIEW_RADIUS)
        image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        return spaces.Dict(image=image, direction=spaces.Discrete(4)), actions
    if "states" in described:
        most = checks.MAX_BATCH_CELLS // int(actions.n)
        return spaces.Discrete(checks.whole("the states", described["states"], 1, most)), actions
    planes, rows, cols = (checks.whole("a side", side, 1) for side in described["shape"])
    checks.map_shape(rows, cols)
    shape = (
        checks.whole("the planes", planes, 3, checks.MAX_BATCH_CELLS // (rows * cols)),
        rows,
        cols,
    )
    if described["binary"]:
        return spaces.MultiBinary(shape), actions
    return spaces.Box(-np.inf, np.inf, shape), actions

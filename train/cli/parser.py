"""The ``gridnav`` command's arguments. It loads no kernel and no torch, for quick help."""

import argparse
import dataclasses
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NoReturn

from train.experiments import NAMED

_AGENT = "a run folder, an agent's file, or a shipped agent such as vin or converged"
_PLANNERS = "vin (default), converged, hvin, gppn, fcn, cnn"
_ALGORITHMS = (
    "ppo (default), a2c, reinforce, qac, dqn, sarsa, recurrent, model, tabular-q, tabular-sarsa, "
    "none"
)
_POINT: dict[str, Any] = {"nargs": 2, "type": float, "metavar": ("ROW", "COL")}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"gridnav: {message}; see {self.prog} --help\n")


def _add_options(parser: Any, *names: str) -> None:
    """A flag for some of the env's arguments; by default for all."""
    from gridnav_env.options import Options

    for field in dataclasses.fields(Options):
        if field.name in names or not names:
            flag = field.metadata["flag"] or {"action": argparse.BooleanOptionalAction}
            name = field.name.replace("_", "-")
            parser.add_argument(f"--{name}", help=field.metadata["help"], **flag)


def _add_legend(parser: Any) -> None:
    add = parser.add_argument
    add("--walls", metavar="CHARS", help="a text map's walls; all other characters are free")
    add("--unknown", metavar="RULE", help="a map's grey cells are blocked (default) or free")


def _add_env(parser: argparse.ArgumentParser, note: str | None = None) -> None:
    group = parser.add_argument_group("environment", note)
    _add_options(group)
    _add_legend(group)


def _add_other_env(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--env", dest="env_id", metavar="[MODULE:]ID", help=purpose)


def _add_train(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--planner", help=_PLANNERS)
    add("--algo", help=_ALGORITHMS)
    add("--no-pretrain", dest="pretrain", action="store_false", help="learn by RL alone")
    add("--from", dest="initial", metavar="AGENT", help="begin from this agent, not by imitation")
    add("--no-baseline", dest="baseline", action="store_false", help="REINFORCE without a baseline")
    add("--init", help="aligned (default), or random: no hint about where moves lead")
    add("--no-symmetry", dest="symmetric", action="store_false", help="rotations share no weights")
    add("--iterations", type=int, metavar="K", help="steps of value iteration")
    add("--demos", metavar="FILE", help="imitate these demonstrations instead of the expert")
    add(
        "--epochs",
        type=int,
        metavar="N",
        help="passes over the demonstrations (default 30; random init 200)",
    )
    add("--imitation-steps", type=int, metavar="N", help="gradient steps of imitation")
    add("--imitation-seconds", type=float, metavar="S", help="imitate for this long instead")
    add("--steps", type=int, metavar="N", help="env steps of reinforcement learning")
    add("--learning-rate", type=float, metavar="R", help="the peak learning rate")
    add(
        "--gamma", type=float, metavar="G", help="the discount (default: by algorithm and map size)"
    )
    add(
        "--epsilon",
        type=float,
        metavar="P",
        help="the share of random actions, for tabular-q, tabular-sarsa, dqn, sarsa and model",
    )
    add("--seed", type=int, metavar="N", help="default 0")
    add("--device", help="auto (default), cpu or cuda")
    add("--out", metavar="DIR", help="the run folder (default: a new one in runs/)")
    add("--resume", action="store_true", help="go on with the run in --out, or the latest in runs/")
    _add_other_env(parser, "learn a model of another Gymnasium env, such as MiniGrid-Unlock-v0")
    _add_env(parser)


def _add_eval(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", help=_AGENT)
    add("--tasks", metavar="FILE", help="a MovingAI .scen, or a .mat of the VIN paper's")
    add("--episodes", type=int, metavar="N", help="default: 1000, or all in the file")
    add("--seed", type=int, metavar="N", help="the first task's seed (default 0)")
    add("--json", action="store_true", help="print JSON")
    _add_other_env(parser, "play in this Gymnasium env (default: the agent's own)")
    _add_env(parser, "By default the agent's own, on the test split.")


def _add_render(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", help=_AGENT)
    add("--out", metavar="FILE", help="a .gif, .png, .svg or .pdf (default: a window)")
    add("--episodes", type=int, metavar="N", help="default: 4 in a GIF, and no end in a window")
    add("--seed", type=int, metavar="N", help="the first task's seed (default 0)")
    _add_other_env(parser, "play in this Gymnasium env (default: the agent's own)")
    _add_env(parser, "By default the agent's own, on the test split.")


def _add_play(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--record", metavar="FILE", help="save successful episodes, as .npz")
    parser.add_argument("--seed", type=int, metavar="N", help="default: a new one each time")
    _add_env(parser)


def _add_plan(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("map", help="a .txt, .map, .yaml, .npy or an image")
    add("--start", **_POINT, help="default: a text map's S")
    add("--goal", **_POINT, help="default: a text map's G")
    add("--yaw", type=float, metavar="RADIANS", help="the heading at the goal, with --world")
    add("--via", **_POINT, action="append", help="pass through this point; give it once for each")
    add("--agent", help=f"{_AGENT} (default: converged)")
    add(
        "--world",
        action="store_true",
        help="on a ROS map: points are X Y, and distances are metres",
    )
    add("--radius", type=float, metavar="R", help="the robot's radius (default 0)")
    add("--clearance", type=float, metavar="C", help="a margin beyond the radius, at extra cost")
    add("--keepout", metavar="FILE", help="Nav2's keep-out mask, or any map of this one's shape")
    add("--tolerance", type=float, metavar="T", help="how far an unreachable goal may be moved")
    add("--costs", metavar="FILE", help="multiply costs by those of a --save-costs file")
    add("--waypoints", action="store_true", help="print only the corners of straight legs")
    add("--json", action="store_true", help="print JSON")
    add("--out", metavar="FILE", help="draw the route, as a .png, .svg or .pdf")
    add("--save-costs", metavar="FILE", help="write the learned costs as a ROS map, a .yaml")
    _add_options(parser, "moves", "corner_cutting", "zones")
    _add_legend(parser)


def _add_learn(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", help="holds a map and its logs, or NAME.csv beside each NAME.jpg, .png or .yaml")
    add(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="a table's columns in order, such as - route x y, or row col; - skips one",
    )
    add("--out", metavar="FILE", required=True, help="the file to write, such as a.safetensors")
    add("--seed", type=int, metavar="N", help="default 0")


def _add_export(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("agent", help=_AGENT)
    add("--out", metavar="FILE", required=True, help="an .onnx file")
    _add_options(parser, "size")


def _add_dataset(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="FILE", help="default: demonstrations.npz")
    add("--maps", type=int, metavar="N", help="how many maps (default 5000)")
    add("--starts", type=int, metavar="N", help="routes on each map (default 7)")
    add("--held-out", type=float, metavar="SHARE", help="maps kept from training (default 0.2)")
    add("--seed", type=int, metavar="N", help="default 0")
    _add_env(parser)


def _add_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", help=f"a TOML file, or one of {', '.join(NAMED)}")
    add("--out", metavar="DIR", help="default: runs/NAME. Runs finished there are not repeated")
    add("--seeds", type=int, metavar="N", help="how many seeds (default: the experiment's)")
    add("--data", metavar="DIR", help="the folder of the files that the experiment names")
    add("--workers", type=int, metavar="N", help="local processes (default: one for each core)")
    add("--scheduler", metavar="ADDRESS", help="use this Dask cluster instead")


_COMMANDS = {
    "train": (_add_train, "train an agent, and score it on the test split"),
    "eval": (_add_eval, "score an agent"),
    "render": (_add_render, "show an agent's route beside its reward and value maps"),
    "play": (_add_play, "steer by hand"),
    "plan": (_add_plan, "find a route on a map file"),
    "learn": (_add_learn, "learn costs from routes on photos or maps"),
    "export": (_add_export, "write a VIN as ONNX"),
    "dataset": (_add_dataset, "record the expert's demonstrations"),
    "compare": (_add_compare, "run an experiment over seeds, and make its table and plots"),
}


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """A flag that is not given is left out of the result, so that functions own the defaults."""
    parser = _Parser(prog="gridnav", description="Agents that learn to plan on grids.")
    parser.add_argument("--version", action="version", version=metadata.version("gridnav"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (add_arguments, summary) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        # The env's flags need Gymnasium, which the list of commands does not.
        if name in arguments:
            add_arguments(command)
    return vars(parser.parse_args(arguments))

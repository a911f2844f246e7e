"""What a finished run leaves for its user: scores, remarks and pictures."""

from pathlib import Path
from typing import Any, NamedTuple

from agents import Agent
from agents.evaluation.scores import Scores
from agents.imitation.taste import Following
from agents.storage.files import write_atomically
from train.config import RunConfig
from train.folder import RULES_FILE, SCORES_FILE, write_json
from train.models import recipe_for

_USELESS, _NEAR_OPTIMAL = 0.5, 0.1
"""A run warns below this success, unless its regret shows that no agent could do much better."""
_TUNED = "gamma", "epsilon", "learning_rate"
"""A user's own value for one of these is the likeliest cause, and more steps may not cure it."""


class Result(NamedTuple):
    """A run's scores, its training time, and what ``pretrain`` reported.

    ``split`` is where the scores come from: ``"test"``, unless the map has no goal to spare for it.
    ``remarks`` say why the agent may be of little use.
    """

    scores: Scores
    seconds: float
    held_out_error: float | None
    split: str
    following: Following | None = None
    objective: str | None = None
    remarks: tuple[str, ...] = ()

    def save(self, folder: Path) -> None:
        """Writes it to a run's folder."""
        facts, following = self._asdict(), self.following
        facts["following"] = following and following._asdict() | {"learned": following.learned}
        write_json(folder / SCORES_FILE, facts.pop("scores").to_json() | facts)


def remarks_on(scores: Scores, config: RunConfig) -> list[str]:
    """If the agent is of little use, that, and what to try."""
    is_near_optimal = scores.regret is not None and scores.regret < _NEAR_OPTIMAL
    if scores.success >= _USELESS or is_near_optimal:
        return []
    cures = ["give it more --imitation-steps" if config.pretrain else "give it more --steps"]
    if config.pretrain and config.planner not in (None, "converged"):
        cures.append("try --planner converged")
    if config.from_scratch and recipe_for(config).imitates:
        cures.append("let it imitate first: drop --no-pretrain")
    given = [name for name in _TUNED if getattr(config, name) is not None]
    cures = [f"try the default --{name.replace('_', '-')}" for name in given] + cures
    advice = ", or ".join(cures)
    return [f"the agent reaches the goal in only {scores.success:.0%} of its tasks; {advice}"]


def draw_run(agent: Agent, config: RunConfig, metrics: list[dict[str, Any]], folder: Path) -> None:
    """Draws the learning curve, and the rules or the table if the agent has learned any."""
    from train.drawing import episodes, plots
    from train.drawing.files import save_frames

    name = ", ".join(filter(None, (config.planner, config.algo.replace("none", ""))))
    plots.learning_curve(metrics, name, folder / "curve.png", config.settings.has_fog)
    if (rules := episodes.beliefs_picture(agent)) is not None:
        save_frames([rules], folder / "beliefs.png")
    if agent.abilities.any_env:
        write_atomically(folder / RULES_FILE, agent.rules() + "\n")
    if recipe_for(config).tabular:
        save_frames(episodes.episode_frames(agent, last_only=True), folder / "table.png")

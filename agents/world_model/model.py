"""The model: a sense, all that it has experienced, and the rules that are fitted to that."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from agents.world_model.curiosity import Curiosity, count_tries
from agents.world_model.experience import ENDS, JUMPS, NEXT_POSE, POSE, Experience, Transitions
from agents.world_model.fitting import fit_trees
from agents.world_model.hazards import Hazards
from agents.world_model.plane_sense import as_jump, from_patches
from agents.world_model.rules import Rules
from agents.world_model.sense import Played, Sense
from agents.world_model.situations import NEAR
from agents.world_model.trees import LEAF


class WorldModel(nn.Module):
    """What each action does to the agent, to what it carries, and to the cells within two of it.

    Args:
        sense: How it reads observations.
        actions: A.
        gamma: As for ``Rules``.
    """

    def __init__(self, sense: Sense, actions: int, gamma: float | None) -> None:
        super().__init__()
        self.sense, self.experience = sense, Experience(sense.channels)
        self.rules = Rules(sense.channels, sense.poses, actions, gamma)

    @property
    def is_static(self) -> bool:
        """Whether, as far as it knows, one plan of a map holds throughout, but for what drifts."""
        return bool(self.rules.fit_value_iteration) and not self.sense.is_view

    @cached_property
    def curiosity(self) -> Curiosity:
        """The tries in its experience."""
        curiosity = Curiosity.about(self.sense.questions)
        situations, events, moments = self.experience.read()
        count_tries(curiosity, situations, events.astype(int), moments[:, 0].copy())
        return curiosity

    @cached_property
    def hazards(self) -> Hazards:
        """What the things that drift do to the agent."""
        return Hazards.of(self.rules, np.flatnonzero(self.sense.drifting()))

    def note(self, played: Played, boards: list[Any]) -> Transitions:
        """Adds some steps to its experience, and returns what it made of them."""
        if not np.isfinite(played.rewards).all():
            first = played.rewards[~np.isfinite(played.rewards)][0]
            raise ValueError(f"rewards must be finite; the env paid {first}")
        restless = self.sense.restless().copy()
        transitions = self.sense.transitions(played, boards, self.rules, self.experience)
        if (self.sense.restless() != restless).any():  # Some experience has been forgotten.
            vars(self).pop("curiosity", None)
        if not self.is_static:
            count_tries(self.curiosity, *transitions[:2], np.ones(len(transitions.events)))
        self.experience.add(transitions)
        return transitions

    def fit(self, is_last: bool = True) -> None:
        """Grows every tree anew, from all experience. Some may wait, unless it ``is_last``."""
        self.sense.fit(is_last)
        vars(self).pop("hazards", None)
        seen = self.experience.read()
        situations, events, moments = _without_stray_slides(*seen, self.sense.poses)
        if not len(events):
            return
        outcomes, which = np.unique(events, axis=0, return_inverse=True)
        counts, edits = np.bincount(which.ravel(), moments[:, 0]), self.experience.edits.numpy()
        vocabulary = self.sense.vocabulary(situations, outcomes, edits)
        trees = fit_trees((situations, events, moments), outcomes, edits, vocabulary)
        self.rules.replace(outcomes, counts, edits, *trees)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        vars(self).pop("curiosity", None)
        vars(self).pop("hazards", None)
        if f"{prefix}links" in state:
            names = [name for name in state if name.startswith(prefix)]
            old = {name.removeprefix(prefix): state.pop(name).numpy() for name in names}
            new = WorldModel(self.sense, self.rules.actions, None).state_dict()
            for name, array in _from_format_2(old, self.sense.channels).items():
                new[name] = torch.from_numpy(array)
            state.update({prefix + name: one for name, one in new.items()})
        super()._load_from_state_dict(state, prefix, *rest)


def _without_stray_slides(
    situations: np.ndarray, events: np.ndarray, moments: np.ndarray, poses: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where most long moves are jumps, those that happen to be straight are jumps too."""
    first, slides = events[:, POSE] < poses, events[:, NEXT_POSE] >= poses
    if not 0 < moments[first & slides, 0].sum() <= moments[events[:, ENDS] == JUMPS, 0].sum():
        return situations, events, moments
    events = np.where(slides[:, None], as_jump(events), events)
    return situations[first], events[first], moments[first]


def _from_format_2(old: dict[str, np.ndarray], channels: int) -> dict[str, np.ndarray]:
    """That had no edits, and its features were the bits of 3×3 patches, plane after plane."""
    (features, sides), no_edit = old["links"].T, ((0, 0), (0, 1))
    tests = np.column_stack([NEAR[features % 9], features // 9, np.ones_like(features)])
    patches = np.unpackbits(old["experience.patches"], axis=1, count=9 * channels)
    same = (old["outcomes"][:, None] == old["experience.events"]).all(axis=2)
    return {
        "rules.outcomes": np.pad(old["outcomes"], no_edit),
        "rules.counts": same @ old["experience.moments"][:, 0],
        "rules.links": np.column_stack([np.where(features[:, None] == LEAF, LEAF, tests), sides]),
        "rules.means": old["means"],
        "experience.situations": from_patches(patches),
        "experience.events": np.pad(old["experience.events"], no_edit),
        "experience.moments": old["experience.moments"],
    }

"""Drawing some tasks on trial, so that settings that cannot work fail at once."""

import numpy as np

from gridnav_env.dynamics.rules import quitting_return, route_return
from gridnav_env.settings import Settings
from gridnav_env.solvers.through_time import shortest_routes
from gridnav_env.stepping import default_limit
from gridnav_env.tasks.source import Batch, TaskSource, new_batch

_FUTILE_SHARE = 0.05
_REWARDS = "goal_reward", "step_cost", "collision_reward"


def checked_source(settings: Settings) -> TaskSource:
    """A source that has drawn tasks, on which arriving pays better than idling or a crash."""
    if settings.movers:  # So that they are not blamed for what is wrong without them.
        _drawn(settings.replace(movers=0), 1)
    own_rewards = any(getattr(settings, name) != getattr(Settings, name) for name in _REWARDS)
    count = settings.how_many(2**16, 64) if own_rewards or settings.movers else 1
    source, (maps, movers, episodes) = _drawn(settings, count)
    if own_rewards:
        lengths, steps = shortest_routes(maps, movers, settings.rules, episodes)
        quitting = quitting_return(settings.rules, default_limit(settings.size, steps))
        futile = (route_return(settings.rules, lengths) <= quitting).mean()
        if futile > _FUTILE_SHARE:
            raise ValueError(
                f"with these rewards, never arriving pays at least as well as the shortest path on "
                f"{futile:.0%} of the tasks; raise goal_reward, or change collision_reward or "
                "step_cost"
            )
    return source


def _drawn(settings: Settings, count: int) -> tuple[TaskSource, Batch]:
    source = TaskSource(settings)
    batch = new_batch(source.blank, count, settings.movers)
    source.draw(batch, np.ones(count, bool))
    return source, batch

"""The tasks of `benchmarks.learning`, by group."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import gymnasium as gym

from benchmarks import games
from benchmarks.classics import CLASSICS
from benchmarks.evaluation import Task

# No default or design choice was judged on these.
HELD_OUT_TASKS = (
    "BipedalWalker-v3",
    "rooms",
    "driver-32-rays",
    "creature",
)
# The games whose shares of the scripted return are averaged.
SMALL_GAMES = {
    **games.GAMES,
    "tank": games.Tank,
    "driver-16-rays": games.Driver,
    "driver-32-rays": partial(games.Driver, 32),
}

_CLASSIC_STEPS = (*range(250, 2_000, 250), *range(2_000, 6_001, 500))
_LANDER_STEPS = range(2_000, 40_001, 2_000)
_PENDULUM_STEPS = (*range(2_000, 25_000, 2_000), 25_000)
_WALKER_STEPS = range(10_000, 40_001, 10_000)

GROUPS: dict[str, dict[str, Task]] = {
    "control": {
        "LunarLander-v3": Task(partial(gym.make, "LunarLander-v3"), _LANDER_STEPS, 200),
        "LunarLander-v3-continuous": Task(
            partial(gym.make, "LunarLander-v3", continuous=True), _LANDER_STEPS, 200
        ),
        "InvertedDoublePendulum-v5": Task(
            partial(gym.make, "InvertedDoublePendulum-v5"), _PENDULUM_STEPS, 9_100
        ),
        **{
            env_id: Task(partial(gym.make, env_id), [25_000])
            for env_id in ("Hopper-v5", "HalfCheetah-v5", "Reacher-v5")
        },
        "BipedalWalker-v3": Task(partial(gym.make, "BipedalWalker-v3"), _WALKER_STEPS, 300),
    },
    "classic": {
        re.sub(",? ", "-", name): Task(classic.make_env, _CLASSIC_STEPS, classic.threshold)
        for name, classic in CLASSICS.items()
    },
    "games": {
        **{name: Task(make_env, [20_000]) for name, make_env in SMALL_GAMES.items()},
        "snake": Task(games.Snake, [30_000]),
        "station": Task(games.Station, [30_000]),
    },
    "large": {name: Task(game, [30_000, 80_000]) for name, game in games.LARGE_GAMES.items()},
}
for _group in GROUPS.values():
    for _name in _group.keys() & HELD_OUT_TASKS:
        _group[_name] = replace(_group[_name], used_for_tuning=False)

TASKS = {name: task for group in GROUPS.values() for name, task in group.items()}


def select_tasks(names: Iterable[str]) -> list[str]:
    """Expand group and task names, in any letter case, to distinct task names in that order."""
    expansions = {name.lower(): [name] for name in TASKS} | GROUPS
    selected = []
    for name in names:
        if name.lower() not in expansions:
            choices = ", ".join([*GROUPS, *TASKS])
            raise ValueError(f"Unknown group or task {name!r}. Choose from: {choices}.")
        selected += expansions[name.lower()]
    return list(dict.fromkeys(selected))

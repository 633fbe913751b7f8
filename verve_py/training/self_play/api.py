"""The public function `train_self_play`."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from verve_py import catalog
from verve_py.inputs.scalars import parse_bool
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space
from verve_py.spaces.specs import Continuous, Discrete, parse_integer
from verve_py.spaces.tree import ArraySpace, ScalarSpace, list_scalars
from verve_py.training.self_play.environment import MultiplayerEnvironment
from verve_py.training.self_play.trainer import SelfPlayTrainer

# The dynamics model samples each discrete sensor independently, so it imagines illegal boards. They
# are replaced by one model-free update per decision, which has no use for local RBF units. The
# horizon is five turns, since a distant result says little about one move.
BOARD_GAME_SETTINGS = {"architecture": "rl", "planning_steps": 768, "units": 8, "horizon": 0.25}
LOG_LINE_COUNT = 10  # Printed in place of the progress bar, if standard error is not a terminal.


class SelfPlayReport(NamedTuple):
    agent: Any  # The agent in training, between two games.
    steps: int  # The decisions so far, of all players together.
    games: int
    rating: float  # Elo, with random play at 0.


def train_self_play(
    env: Any,
    steps: int = 50_000,
    seed: int | None = None,
    *,
    progress: bool = True,
    on_game_end: Callable[[SelfPlayReport], object] | None = None,
    **settings: Any,
) -> Any:
    """Train and return an `Agent` that plays every seat of the PettingZoo environment `env`.

    `steps` counts the decisions of all players together. `progress` shows the steps and the rating
    on standard error, and `on_game_end` receives them. Other keywords are passed to `Agent`.
    """
    steps, progress = parse_integer("steps", steps, 1, 2**53), parse_bool("progress", progress)
    if on_game_end is not None and not callable(on_game_end):
        raise ValueError(f"on_game_end must be callable, got {on_game_end!r:.60}.")
    environment = MultiplayerEnvironment(env)
    agent = _create_agent(environment, seed, settings)
    trainer = SelfPlayTrainer(environment, agent, steps, seed)
    console, line_count = Console(stderr=True, quiet=not progress), 0
    columns = TextColumn("step"), MofNCompleteColumn(), BarColumn(), "{task.description}"
    with Progress(*columns, console=console, disable=not console.is_interactive) as bar:
        bar_id = bar.add_task("", total=steps)
        while not trainer.is_finished():
            trainer.play_game()
            report = SelfPlayReport(
                agent, trainer.step_count, trainer.game_count, trainer.pool.rating
            )
            status = f"{report.games:,} games, rating {report.rating:.0f}"
            bar.update(bar_id, completed=report.steps, description=status)
            if bar.disable and LOG_LINE_COUNT * report.steps // steps > line_count:
                line_count = LOG_LINE_COUNT * report.steps // steps
                console.print(f"step {report.steps:,}/{steps:,}: {status}", highlight=False)
            if on_game_end is not None:
                on_game_end(report)
    return agent


def _create_agent(
    environment: MultiplayerEnvironment, seed: int | None, settings: dict[str, Any]
) -> Any:
    sensors = convert_gymnasium_space(environment.observation_space, is_action=False)
    actions = convert_gymnasium_space(environment.action_space, is_action=True)
    # A short integer range becomes a continuous sensor with one level per value.
    is_board_game = all(
        isinstance(scalar.spec, Discrete) or scalar.spec.resolution is not None
        for scalar in list_scalars(sensors)
    )
    if is_board_game and settings.keys().isdisjoint({"architecture", "settings"}):
        settings = BOARD_GAME_SETTINGS | settings
        if isinstance(sensors, ArraySpace) and len(sensors.shape) > 1:
            sensors = dataclasses.replace(sensors, parts=tuple(map(_relax_flag, sensors.parts)))
    return catalog.get_agent_class("agent")(sensors, actions, seed=seed, **settings)


def _relax_flag(scalar: ScalarSpace) -> ScalarSpace:
    """Make a board's 0/1 cell one centred input, instead of a one-hot pair."""
    return ScalarSpace(Continuous(0, 1)) if scalar == ScalarSpace(Discrete(2)) else scalar

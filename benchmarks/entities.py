"""Entity lists against hand-sorted sensors: `python -m benchmarks.entities [GAME ...]`.

Every figure is a frozen return (`benchmarks.evaluation`), as a fraction of the script's gain over
random play. The summary was designed on `collector`.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np

from benchmarks.demonstrations import format_fractions
from benchmarks.evaluation import (
    Trainer,
    evaluate_frozen_copy,
    score_random_player,
    score_scripted_player,
)
from benchmarks.games.entity_lists import Catcher, Collector, EntityGame, Medic, SortedSensors
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row

GAMES = {"collector": Collector, "medic": Medic, "catcher": Catcher}
SENSORS: dict[str, Callable[[EntityGame], gym.Env]] = {
    "entities": lambda game: game,
    "sorted": lambda game: SortedSensors(game, game.max_count),
    "first-3": partial(SortedSensors, slot_count=3),
}


def run_seed(
    make_env: Callable[[], gym.Env], checkpoint_steps: list[int], seed: int
) -> tuple[list[float], float]:
    """Return the frozen return at each checkpoint, and the CPU milliseconds per training step."""
    env, evaluation_env, returns = make_env(), make_env(), []
    agent = create_agent_for_env(env, seed)
    trainer = Trainer(env, agent, seed)
    for step in checkpoint_steps:
        trainer.train_until(step)
        returns.append(statistics.fmean(evaluate_frozen_copy(evaluation_env, agent)))
    return returns, 1000 * trainer.cpu_seconds / trainer.step_count


def report_game(name: str, sensors: str, arguments: argparse.Namespace) -> None:
    make_game = partial(GAMES[name], arguments.max_count)
    random, script = score_random_player(make_game()), score_scripted_player(make_game())
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    results = [
        run_seed(lambda: SENSORS[sensors](make_game()), arguments.steps, seed) for seed in seeds
    ]
    returns, milliseconds = zip(*results, strict=True)
    cells = map(format_fractions, (np.array(returns).T - random) / (script - random))
    print_row(name, sensors, *cells, f"{statistics.median(milliseconds):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", metavar="GAME", help=f"from: {', '.join(GAMES)}")
    parser.add_argument("--sensors", nargs="+", choices=SENSORS, default=["entities", "sorted"])
    parser.add_argument("--max-count", type=int, default=16, help="default: %(default)s")
    parser.add_argument("--steps", type=int, nargs="+", default=[8_000])
    parser.add_argument("--seeds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED, help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.games) - set(GAMES):
        parser.error(f"unknown games {sorted(unknown)}; choose from {', '.join(GAMES)}")

    print_header("Game", "Sensors", *(f"{step:,} steps" for step in arguments.steps), "ms per step")
    for name in arguments.games or GAMES:
        for sensors in arguments.sensors:
            report_game(name, sensors, arguments)


if __name__ == "__main__":
    main()

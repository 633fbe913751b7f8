"""Frames until a default RainbowAgent reaches a target score in third-party games.

    python -m benchmarks.rainbow.games [GAME ...] [--seeds 100 101 102]

A run stops once its last 100 training episodes reach the score. Since that estimate is biased
upwards, 100 more episodes are then played with learning off.
"""

import argparse
import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym

import verve_py as verve
from benchmarks.harness import (
    FIRST_SEED,
    compute_mean_return,
    generate_episodes,
    print_header,
    print_row,
)

WINDOW = 100
_REPORT_INTERVAL = 10_000


def make_minatar(game: str) -> gym.Env:
    """With all six actions and sticky ones, as in the published runs. MinAtar is under the GPL."""
    from minatar.gym import BaseEnv

    return gym.wrappers.TimeLimit(BaseEnv(game), 10_000)


def make_door_key() -> gym.Env:
    """The observation is the player's partial view, as 56x56 RGB."""
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    return ImgObsWrapper(RGBImgPartialObsWrapper(gym.make("MiniGrid-DoorKey-5x5-v0")))


class Game(NamedTuple):
    make_env: Callable[[], gym.Env]
    target_score: float


# The MinAtar scores are those of DQN after a million frames (Young and Tian 2019).
GAMES = {
    "door-key": Game(make_door_key, 0.9),
    "breakout": Game(partial(make_minatar, "breakout"), 9),
    "space-invaders": Game(partial(make_minatar, "space_invaders"), 33),
}


def run_trial(name: str, seed: int, limit: int) -> None:
    game, started = GAMES[name], time.process_time()
    env = game.make_env()
    agent = verve.RainbowAgent.from_spaces(env.observation_space, env.action_space, seed=seed)
    episodes, played, frame_count = generate_episodes(env, agent, seed), [], 0
    while frame_count < limit and (
        len(played) < WINDOW or compute_mean_return(played[-WINDOW:]) < game.target_score
    ):
        played.append(next(episodes))
        frame_count += played[-1].steps
        if frame_count % _REPORT_INTERVAL < played[-1].steps:
            print(
                f"{frame_count:,} frames: {compute_mean_return(played[-WINDOW:]):.2f}",
                file=sys.stderr,
            )
    seconds, agent.learning = time.process_time() - started, False
    scores = (
        compute_mean_return(played[-WINDOW:]),
        compute_mean_return(list(itertools.islice(episodes, WINDOW))),
    )
    print_row(
        name, seed, f"{frame_count:,}", *(f"{score:.2f}" for score in scores), f"{seconds:.0f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("games", nargs="*", default=list(GAMES))
    parser.add_argument("--seeds", nargs="+", type=int, default=range(FIRST_SEED, FIRST_SEED + 3))
    parser.add_argument("--limit", type=int, default=500_000)
    arguments = parser.parse_args()
    print_header(
        "Game", "Seed", "Frames", "Last 100 in training", "Next 100, learning off", "CPU s"
    )
    for name, seed in itertools.product(arguments.games, arguments.seeds):
        run_trial(name, seed, arguments.limit)


if __name__ == "__main__":
    main()

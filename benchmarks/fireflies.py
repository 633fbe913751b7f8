"""How soon the pygame example's fireflies find the lantern: `python -m benchmarks.fireflies`"""

import importlib
import os
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import map_seeds, print_header, print_row

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "bindings_examples" / "pygame"
CHECKPOINT_SECONDS, SEED_COUNT = (2, 10, 30), 10


def measure_success_rates(seed: int) -> list[float]:
    """Return the success rate of recent episodes at each of `CHECKPOINT_SECONDS`."""
    os.environ.update(
        SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy", PYGAME_HIDE_SUPPORT_PROMPT=""
    )
    sys.path.append(str(EXAMPLE_DIRECTORY))
    fireflies = importlib.import_module("fireflies")
    fireflies.pygame.init()
    game, rates = fireflies.Game(seed), []
    for seconds in np.diff(CHECKPOINT_SECONDS, prepend=0):
        for _ in range(seconds * fireflies.FPS):
            game.step_simulation(1 / fireflies.FPS)
        rates.append(float(np.mean(game.successes)))
    return rates


def main() -> None:
    print_header("Seconds of play", "Recent episodes that reach the lantern, worst to best seed")
    for seconds, rates in zip(
        CHECKPOINT_SECONDS, np.transpose(map_seeds(measure_success_rates, SEED_COUNT)), strict=True
    ):
        print_row(seconds, f"{rates.min():.0%} to {rates.max():.0%}")


if __name__ == "__main__":
    main()

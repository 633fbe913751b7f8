"""Plot styles and metrics shared by the main agent's studies."""

from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib.stride_tricks import sliding_window_view

# An architecture has the same color in every figure.
ARCHITECTURE_COLORS = {"curious_model_rl": "C0", "model_rl": "C1", "rl": "C2"}
SENSOR_LINE_STYLES = {"discrete": "-", "continuous": "--"}  # Overlapping curves stay visible.
SOLVED_CRITERION = "five episodes in a row within 1.2 times the shortest path"


def select_architectures(quick: bool, *architectures: str) -> list[str]:
    """Return `architectures`, or only `rl` if `quick`: it compiles in a third of the time."""
    return ["rl"] if quick else list(architectures)


def select_sensor_types(quick: bool) -> dict[str, bool]:
    """Return the grid tasks' `continuous` option for each sensor type to run."""
    return {"discrete": False} if quick else {"discrete": False, "continuous": True}


def find_first_true(flags: npt.NDArray[np.bool_]) -> npt.NDArray[Any]:
    """Return the 1-based index of the first true flag in each row, or infinity."""
    return np.where(flags.any(axis=-1), flags.argmax(axis=-1) + 1, np.inf)


def compute_block_means(
    samples: npt.NDArray[Any], block_size: int
) -> tuple[npt.NDArray[np.float64], npt.NDArray[np.int64]]:
    """Return each seed's mean over each full block of episodes, and each block's last episode."""
    end_episodes = np.arange(block_size, samples.shape[-1] + 1, block_size)
    return samples[:, : end_episodes[-1]].reshape(len(samples), -1, block_size).mean(
        axis=2
    ), end_episodes


def count_steps_until_solved(
    lengths: npt.NDArray[np.int64], shortest_length: float
) -> npt.NDArray[Any]:
    """Return each seed's steps until it first meets `SOLVED_CRITERION`, or infinity."""
    is_solved = sliding_window_view(lengths <= 1.2 * shortest_length, 5, axis=-1).all(axis=-1)
    steps = np.where(is_solved, lengths.cumsum(axis=-1)[..., 4:], np.inf)
    return np.asarray(steps.min(axis=-1))

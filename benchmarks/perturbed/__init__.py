"""Environments and wrappers that each isolate one difficulty of real games."""

from benchmarks.perturbed.frozen_lake import (
    compute_frozen_lake_optimum,
    evaluate_frozen_lake_policy,
)
from benchmarks.perturbed.grids import BlockableMaze, Maze, NoisyCorner
from benchmarks.perturbed.pendulum import Pendulum, StallingPendulum
from benchmarks.perturbed.puzzles import CombinationLock, MultiHeadBandit
from benchmarks.perturbed.wrappers import (
    DropActionMask,
    NoiseSensors,
    declare_narrow_range,
    declare_unbounded_range,
    declare_wide_range,
    discretize_torque,
    offset_observations,
    scale_rewards,
)

__all__ = [
    "BlockableMaze",
    "CombinationLock",
    "DropActionMask",
    "Maze",
    "MultiHeadBandit",
    "NoiseSensors",
    "NoisyCorner",
    "Pendulum",
    "StallingPendulum",
    "compute_frozen_lake_optimum",
    "declare_narrow_range",
    "declare_unbounded_range",
    "declare_wide_range",
    "discretize_torque",
    "evaluate_frozen_lake_policy",
    "offset_observations",
    "scale_rewards",
]

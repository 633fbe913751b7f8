"""Opens a revising agent's format-1 state, from a file or from exported C."""

from typing import Any

import numpy as np

from verve_py.revision.config import StaticConfig
from verve_py.revision.state import init_state
from verve_py.runtime.renaming import build_renaming_migration
from verve_py.storage.upgrades import UPGRADED_DELAY_COUNTS, UPGRADED_IDLE_STATE

_FORMAT_1_RENAMES = {
    "regions.tallies": "regions.accumulators",
    "regions.extents": "regions.observation_statistics",
    "regions.level": "regions.value_offset",
    "memory.rows": "replay.rows",
    "memory.newest": "replay.newest_index",
    "memory.size": "replay.size",
    "sweep.anchor": "sweep.start_index",
    "sweep.runs": "sweep.segment_count",
    "sweep.run": "sweep.segment_index",
    "errors.squares": "errors.squared",
    "errors.leak": "errors.offset_sensitivity",
    "errors_before.squares": "previous_errors.squared",
    "errors_before.impact": "previous_errors.impact",
    "errors_before.signed": "previous_errors.signed",
    "errors_before.leak": "previous_errors.offset_sensitivity",
    "explorer.usual.centre": "exploration.observation_statistics.mean",
    "explorer.usual.spread": "exploration.observation_statistics.deviation",
    "explorer.usual.offsets": "exploration.observation_statistics.offset_sum",
    "explorer.usual.distances": "exploration.observation_statistics.distance_sum",
    "explorer.momentum.point": "exploration.autocorrelation.observation",
    "explorer.momentum.direction": "exploration.autocorrelation.direction",
    "explorer.momentum.agreements": "exploration.autocorrelation.product_sum",
    "explorer.momentum.weights": "exploration.autocorrelation.weights",
    "explorer.seen": "exploration.window_count",
    "explorer.search": "exploration.bonus_weight",
    "explorer.eventful": "exploration.has_reward_event",
    "explorer.age": "exploration.decay_steps",
    "rewards.gauge.largest": "rewards.outlier_filter.max_accepted_magnitude",
    "rewards.gauge.doubted": "rewards.outlier_filter.last_outlier_magnitude",
    "rewards.any_yet": "rewards.has_latest",
    "body.intent.choice": "episode.action.indices",
    "body.intent.holds": "episode.action.remaining_repeats",
    "body.reward": "episode.reward",
    "body.seconds": "episode.seconds",
    "body.expected": "episode.q_value",
    "body.influence": "episode.influence",
    "body.in_episode": "episode.in_episode",
    "body.remembered": "episode.has_decision",
}
_ADDED_IN_FORMAT_2: dict[str, Any] = UPGRADED_IDLE_STATE | {
    "long_intervals": UPGRADED_DELAY_COUNTS,
    "episode.is_overridden": np.False_,
    "episode.tally.credited": np.float32(0),  # `_convert_format_1` fills in the tally.
    "episode.tally.margin": np.float32(0),
    "errors.bonus_signed": np.float32(0),
    "previous_errors.bonus_signed": np.float32(0),
    "exploration.has_searched": np.False_,
    "regions.bonus_offset": np.float32(0),
    "regions.bonus_values": np.float32(0),  # `_convert_format_1` gives it its shape.
    "rewards.mean": np.float32(0),
    "stats.discarded": np.int32(0),
}
_RENAMING = build_renaming_migration(
    init_state, source_format=1, renamed=_FORMAT_1_RENAMES, added=_ADDED_IN_FORMAT_2
)


def _convert_format_1(config: StaticConfig, old_arrays: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had no overrides, so every frame since the last decision applied its action."""
    arrays = _RENAMING.convert_state(config, old_arrays)
    credited = arrays["episode.action.indices"].astype(np.float32)
    margin = np.full_like(credited, arrays["episode.seconds"])
    contexts = np.zeros(2 + len(config.heads), np.int32)
    return arrays | {
        "episode.tally.credited": credited,
        "episode.tally.margin": margin,
        "regions.bonus_values": np.zeros_like(arrays["regions.rules"][:, 0]),
        "static_run.previous_contexts": contexts,
        "static_run.entry_contexts": contexts,
    }


MIGRATIONS = (_RENAMING._replace(convert_state=_convert_format_1),)

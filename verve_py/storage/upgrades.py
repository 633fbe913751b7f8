"""Upgrades a file of an earlier format to the current one, one version at a time.

Whenever a kind of agent gains, loses or reinterprets a setting or an array of its state, append a
step here, which also raises the version that is written. A step gets a file of any kind, and
builds new arrays with `StoredArray.of`. A conversion that needs JAX or the blueprint, or that must
also apply to states stored by exported C, is a `Migration` of that kind's `Learner` instead, and
runs when the agent is opened.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from verve_py.storage.arrays import StoredArray
from verve_py.storage.record import SavedAgent

UPGRADED_DELAY_COUNTS = np.zeros((385, 3), np.float32)
# The idle state of a trained agent that was saved without one. Its `step_count` is high, so that a
# menu screen right after loading is not taken as usual.
UPGRADED_IDLE_STATE: dict[str, np.generic | np.ndarray] = {
    "idleness.static_rate": np.float32(0.5),
    "idleness.step_count": np.float32(1000),
    "idleness.mean_reward": np.float32(0),
    "idleness.max_rest_length": np.float32(0),
    "idleness.waits": UPGRADED_DELAY_COUNTS,
    "static_run.length": np.float32(0),
    "static_run.excess_length": np.float32(0),
    "static_run.idle_length": np.float32(0),
    "static_run.previous_reward": np.float32(0),
    "static_run.previous_seconds": np.float32(0),
    "static_run.previous_contexts": np.zeros(2, np.int32),
    "static_run.entry_contexts": np.zeros(2, np.int32),
    "static_run.has_entry": np.False_,
}
# Substitutions from a Rainbow agent's format-1 array names to format 2, applied in order.
_RAINBOW_RENAMES = {
    r"^networks\.momentum\.": "networks.adam_mu.",
    r"^networks\.squares\.": "networks.adam_nu.",
    r"\.eye(?=\d)": ".conv_encoder",
    r"\.gauges\.": ".dense_encoder.",
    r"\.inward$": ".input_sigma",
    r"\.outward$": ".output_sigma",
    r"\.sight\.": ".observation.",
    r"\.readings\b": ".vector",
    r"^replay\.entries\.legal$": "replay.entries.action_mask",
    r"^replay\.entries\.age$": "replay.entries.history_length",
    r"^replay\.chain$": "replay.next_history_length",
    r"^replay\.top_priority$": "replay.max_priority",
    r"^scales\.": "normalizers.",
    r"\.spread$": ".deviation",
    r"^rewards\.gauge\.largest$": "rewards.outlier_filter.max_accepted_magnitude",
    r"^rewards\.gauge\.doubted$": "rewards.outlier_filter.last_outlier_magnitude",
    r"^rewards\.extremes\.": "rewards.bounds.",
    r"^rewards\.lately\.": "rewards.window_bounds.",
    r"bounds\.gain$": "bounds.running_max",
    r"bounds\.loss$": "bounds.running_min",
    r"bounds\.most$": "bounds.max_return",
    r"bounds\.least$": "bounds.min_return",
    r"^rewards\.doubt$": "rewards.shrink_statistic",
    r"^memory\.sketches$": "memory.embeddings",
    r"^memory\.stride$": "memory.mean_step_distance",
    r"^memory\.": "novelty_buffer.",
    r"^episode\.age$": "episode.stack_size",
    r"^episode\.idle$": "episode.noop_count",
    r"^clock$": "call_count",
}
_RAINBOW_ADDITIONS = UPGRADED_IDLE_STATE | {
    "episode.is_overridden": np.False_,
    "stats.discarded": np.int32(0),
}


def _upgrade_format_1(saved: SavedAgent) -> SavedAgent:
    """Convert a Rainbow agent. Every other kind can be exported, and so has a `Migration`."""
    if saved.description.kind != "rainbow":
        return saved
    arrays = {}
    for name, array in saved.arrays.items():
        for pattern, replacement in _RAINBOW_RENAMES.items():
            name = re.sub(pattern, replacement, name)
        arrays[name] = replace(array, name=name)
    additions = dict(_RAINBOW_ADDITIONS)
    if "novelty_buffer.size" in arrays and (bias := arrays.get("networks.online.hidden.mean.bias")):
        # The shape is validated later, so a corrupt one must not be allocated here.
        additions["value_correction"] = np.zeros(min(bias.nbytes // 4, 2**16), np.float32)
    for name, value in additions.items():
        arrays[name] = StoredArray.from_array(name, np.array(value))
    return replace(saved, arrays=arrays)


# The step at index i converts format i + 1 to format i + 2.
STEPS: list[Callable[[SavedAgent], SavedAgent]] = [_upgrade_format_1]


def get_newest_format() -> int:
    return 1 + len(STEPS)


def upgrade_saved_agent(saved: SavedAgent) -> SavedAgent:
    for upgrade_step in STEPS[saved.source_format - 1 :]:
        saved = upgrade_step(saved)
    return saved

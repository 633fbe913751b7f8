"""Converts the protocol's `done` flag into the episode arguments of `Crowd.update`.

With `done`, a next-step-reset scene sends the episode's final observation, and a same-step-reset
scene sends the next episode's initial observation. The protocol does not say which. In the first
case the transition after `done` is only the reset, so it is excluded from training until there is
evidence of same-step resets.
"""

from typing import Any

import numpy as np

from verve_py.inputs.array_parser import Array
from verve_py.server.transitions import StepBatch

_MIN_SAMPLES = 8
_MIN_DONE_FRACTION = 0.75  # With next-step resets, at most half of all steps are done.


class DoneInterpreter:
    """Infers the reset mode of one policy's bodies from their steps."""

    def __init__(self, initial_observations: Array) -> None:
        self._initial_observations = initial_observations
        self._previous_done = np.zeros(len(initial_observations), bool)
        self._step_count = self._done_count = 0
        self._is_always_initial_when_done = True
        self._restart_count = 0  # Steps after `done` that left the initial observation.

    def make_update_arguments(self, step: StepBatch) -> dict[str, Any]:
        """Record `step`, and return its keyword arguments for `Crowd.update`."""
        self._update_statistics(step)
        if not step.done.any():
            return {"observations": step.observations, "rewards": step.rewards}
        has_distinct_final = (step.final_observations != step.observations).any(axis=1)
        was_reset = self._uses_same_step_reset() | has_distinct_final
        final_observations = None
        if was_reset.any():
            final_observations = [
                step.final_observations[slot] if is_reset else None
                for slot, is_reset in enumerate(was_reset)
            ]
        return {
            "observations": step.observations,
            "rewards": step.rewards,
            "terminated": step.done & ~step.truncated,
            "truncated": step.truncated & step.has_final_observation,
            # A truncated transition bootstraps from the final observation, so it requires one.
            "active": ~step.truncated | step.has_final_observation,
            "final_observations": final_observations,
        }

    def _update_statistics(self, step: StepBatch) -> None:
        self._step_count += 1
        self._done_count += int(np.count_nonzero(step.done))
        if self._is_always_initial_when_done:
            has_changed = (step.observations != self._initial_observations).any(axis=1)
            self._restart_count += int(np.count_nonzero(self._previous_done & has_changed))
            self._is_always_initial_when_done = not (step.done & has_changed).any()
            self._previous_done = step.done

    def _uses_same_step_reset(self) -> bool:
        """Detect the scenes that could learn little without each episode's first transition."""
        sample_count = max(self._step_count, _MIN_SAMPLES) * len(self._initial_observations)
        has_one_step_episodes = self._done_count >= _MIN_DONE_FRACTION * sample_count
        has_fixed_start = self._is_always_initial_when_done and self._restart_count >= _MIN_SAMPLES
        return has_one_step_episodes or has_fixed_start

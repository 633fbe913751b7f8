"""Estimates a game's slip probabilities from the outcomes of the explorer's moves.

If slips are rarer than assumed, the planner can wait indefinitely for one that passes a trap. If
they are more frequent, free cells are marked as walls.

A move is a Bernoulli trial for each direction whose cell is already known to be free. The current
model is replaced when a likelihood-ratio test rejects it in favour of the estimate.
"""

import math

from verve_py.tabular.mdp.moves import Slip

_FORWARD, _LEFT, _RIGHT, _BACK = range(4)
# One of the above, indexed by [intended move][actual move].
_RELATIVE_DIRECTIONS = ((0, 3, 1, 2), (3, 0, 2, 1), (2, 1, 0, 3), (1, 2, 3, 0))
_PRIOR_WEIGHT = 5.0  # Of the initial model, in trials.
_LOG_LIKELIHOOD_THRESHOLD = 10.0
_MAX_UNOBSERVED_PROBABILITY = 0.01  # Low enough that the planner stops waiting for such a slip.
_TEST_INTERVAL = 8  # Moves between tests, which cost several times as much as counting.
_MIN_PROBABILITY = 1e-9  # Keeps logarithms finite. One impossible outcome exceeds the threshold.


class SlipEstimator:
    """Counts trials per relative direction. `slip` is the prior and the initial model."""

    def __init__(self, slip: Slip) -> None:
        forward = max(1 - slip.left - slip.right - slip.back, 0.0)
        self._prior = self._model = [forward, slip.left, slip.right, slip.back]
        self._trial_counts, self._success_counts = [0] * 4, [0] * 4
        self._move_count = 0
        self._was_stationary = False

    def record_move(self, move: int, actual_move: int | None, is_free: list[bool]) -> Slip | None:
        """Record the outcome of `move`, and return a new model if the current one is rejected.

        `actual_move` is None if the position did not change. `is_free` says, for each of the four
        moves, whether its cell was known to be free beforehand.
        """
        for candidate, direction in enumerate(_RELATIVE_DIRECTIONS[move]):
            # Repeated forward failures may be due to a closed door, so only the first counts.
            if is_free[candidate] and not (direction == _FORWARD and self._was_stationary):
                self._trial_counts[direction] += 1
                self._success_counts[direction] += candidate == actual_move
        self._was_stationary = actual_move is None
        self._move_count += 1
        if self._move_count % _TEST_INTERVAL:
            return None
        estimate = self._estimate_model()
        ratio = self._compute_log_likelihood(estimate) - self._compute_log_likelihood(self._model)
        if ratio < _LOG_LIKELIHOOD_THRESHOLD:
            return None
        self._model = estimate
        return Slip(*estimate[_LEFT:])

    def cap_unobserved_slips(self) -> Slip | None:
        """Lower the probability of each slip that never occurred. Return the model if changed."""
        slips = [
            probability if success_count else min(probability, _MAX_UNOBSERVED_PROBABILITY)
            for probability, success_count in zip(self._model, self._success_counts, strict=True)
        ][_LEFT:]
        if slips == self._model[_LEFT:]:
            return None
        self._model = [1 - sum(slips), *slips]
        return Slip(*slips)

    def _compute_posterior_mean(self, prior: float, *directions: int) -> float:
        success_count = sum(self._success_counts[direction] for direction in directions)
        trial_count = sum(self._trial_counts[direction] for direction in directions)
        return (success_count + _PRIOR_WEIGHT * prior) / (trial_count + _PRIOR_WEIGHT)

    def _estimate_model(self) -> list[float]:
        """Return the posterior means, with the three slips rescaled to sum to 1 - forward."""
        # Beside a wall only one side has trials, so the pooled mean is the prior of both sides.
        side_prior = (self._prior[_LEFT] + self._prior[_RIGHT]) / 2
        side_mean = self._compute_posterior_mean(side_prior, _LEFT, _RIGHT)
        slips = [
            self._compute_posterior_mean(side_mean, _LEFT),
            self._compute_posterior_mean(side_mean, _RIGHT),
            self._compute_posterior_mean(self._prior[_BACK], _BACK),
        ]
        forward = self._compute_posterior_mean(max(1 - sum(slips), 0.0), _FORWARD)
        weights = slips if any(slips) else [1.0, 1.0, 0.0]
        total_weight = sum(weights)
        return [forward, *((1 - forward) * weight / total_weight for weight in weights)]

    def _compute_log_likelihood(self, model: list[float]) -> float:
        return sum(
            success_count * math.log(probability + _MIN_PROBABILITY)
            + (trial_count - success_count) * math.log(1 - probability + _MIN_PROBABILITY)
            for success_count, trial_count, probability in zip(
                self._success_counts, self._trial_counts, model, strict=True
            )
        )

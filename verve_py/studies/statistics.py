"""Statistics over seeds."""

from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from scipy.special import stdtrit

_FIRST_SEED = 100
_MIN_BOOTSTRAP_SAMPLES = 50
_RESAMPLE_BATCH_COUNT, _RESAMPLE_BATCH_SIZE = 20, 100  # Batching bounds memory use with many seeds.


class Interval(NamedTuple):
    mean: npt.NDArray[np.float64]
    low: npt.NDArray[np.float64]
    high: npt.NDArray[np.float64]


def held_out(count: int) -> range:
    """Return `count` evaluation seeds. The default settings were tuned on lower seeds."""
    return range(_FIRST_SEED, _FIRST_SEED + count)


def interval(samples: npt.ArrayLike) -> Interval:
    """Return the mean over axis 0 and its 95% confidence interval. One sample gives zero width.

    From 50 samples up it is the percentile bootstrap interval (Efron 1979), which follows skew.
    With fewer, that is too narrow (it covers about 84% with 5), so Student's t interval is used.
    """
    rows = np.asarray(samples, float)
    mean, count = rows.mean(axis=0), len(rows)
    if 1 < count < _MIN_BOOTSTRAP_SAMPLES:
        half_width = stdtrit(count - 1, 0.975) * rows.std(axis=0, ddof=1) / np.sqrt(count)
        return Interval(mean, mean - half_width, mean + half_width)
    rng = np.random.default_rng(0)
    resamples = (
        rng.multinomial(count, np.full(count, 1 / count), _RESAMPLE_BATCH_SIZE)
        for _ in range(_RESAMPLE_BATCH_COUNT)
    )
    means = np.concatenate([np.tensordot(counts, rows, 1) for counts in resamples]) / count
    return Interval(mean, *np.quantile(means, [0.025, 0.975], axis=0))


def summary(samples: npt.ArrayLike, digits: int = 2) -> str:
    """Format one sample per seed as "mean (low to high)", with a 95% confidence interval."""
    mean, low, high = (f"{number:,.{digits}f}" for number in interval(samples))
    return mean if low == high else f"{mean} ({low} to {high})"


def median_reached(samples: npt.ArrayLike) -> str:
    """Format steps to a threshold as "median (min to max; successes/seeds)".

    `samples` has one value per seed: infinity if it never reached the threshold.
    """
    times = np.asarray(samples, float)
    median, minimum, maximum = (
        f"{time:,.0f}" if np.isfinite(time) else "never"
        for time in (np.median(times), times.min(), times.max())
    )
    successes = f"{np.isfinite(times).sum()}/{len(times)}"
    return (
        f"{median} ({successes})"
        if minimum == maximum
        else f"{median} ({minimum} to {maximum}; {successes})"
    )

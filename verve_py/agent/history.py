"""A fixed summary of the episode so far, appended to the observation vector for `use_history`.

The summary is a function of its previous value, the action and the new observation. So the replay
buffer, the model and the table treat the extended vector as an ordinary Markov state.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent.action_heads import ActionHeads
from verve_py.core.arrays import PerHead, PerSensor, Scalar
from verve_py.core.averages import lerp
from verve_py.core.outliers import MAX_MAGNITUDE
from verve_py.core.reductions import reduce_all
from verve_py.features.normalization import Normalizer, get_input_bounds
from verve_py.features.observation_encoder import MISSING, ObservationEncoder, ObservationVector
from verve_py.spaces.specs import Continuous, Discrete, Spec
from verve_py.xla.kernels import select_tree

LAG_COUNT = 4
TRACE_DECISIONS = 100  # The time constant of the memory traces (Eberhard et al. 2025).
TRACE_DECAY = math.exp(-1 / TRACE_DECISIONS)
MAX_LONG_TERM_INPUTS = 128  # Later sensors get only a rate or one lag.
MIN_RATE_SECONDS = 1e-6  # Over a shorter interval, the previous rate is kept.
# Until a trace has faded, a run of equal observations may be a delay after a cue, and not a menu.
MIN_IDLE_DECISIONS = 2 * TRACE_DECISIONS
# Visit counts should depend mostly on the present, so these inputs weigh little in RBF distances.
_LOW_WEIGHT_SPEC = Continuous(resolution=6)


class History(NamedTuple):
    """One environment's history. Its vectors are stale between episodes."""

    observation: PerSensor  # The latest frame's, before encoding.
    vector: ObservationVector  # The latest frame's extended vector.
    decision_vector: ObservationVector  # That of the latest decision.
    is_after_decision: Scalar  # Whether the latest frame was a decision step.


class Sections(NamedTuple):
    """The consecutive parts of an extended vector."""

    sensors: jax.Array
    rates: jax.Array  # Of continuous dimensions: the change per second since the last decision.
    latches: jax.Array  # Of continuous dimensions: the value before the latest change.
    traces: jax.Array  # Of continuous dimensions: a moving average, from the first value.
    recencies: jax.Array  # Of each discrete value: 1 while observed, then decaying. 0 if unseen.
    lags: jax.Array  # Of discrete dimensions: their values at earlier decisions.
    action: jax.Array  # The previous one. A discrete head's size stands for none.
    # The episode's age, rising from 0 toward 1. Without it, an end after a fixed number of steps
    # would be noise in every value.
    clock: jax.Array


@dataclass(frozen=True)
class HistoryEncoder:
    """Extends the vectors of `sensor_encoder`."""

    sensor_encoder: ObservationEncoder
    heads: ActionHeads

    @cached_property
    def specs(self) -> tuple[Spec, ...]:
        """The spec of each dimension of the extended vector."""
        sensors = [
            Continuous(resolution=spec.resolution) if isinstance(spec, Continuous) else spec
            for spec in self.sensor_encoder.specs
        ]
        _, rates, latches, traces, recencies, lags, *_ = self._sources
        return (
            *sensors,
            *(sensors[dimension] for dimension in rates),
            *[_LOW_WEIGHT_SPEC] * (len(latches) + len(traces) + len(recencies)),
            *(sensors[dimension] for dimension in lags),
            *(
                Discrete(spec.size + 1) if isinstance(spec, Discrete) else _LOW_WEIGHT_SPEC
                for spec in self.heads.specs
            ),
            _LOW_WEIGHT_SPEC,
        )

    @property
    def source_dimensions(self) -> np.ndarray:
        """The sensor dimension that each extended one derives from, or -1 if there is none."""
        return np.concatenate(self._sources)

    def create_encoder(self) -> ObservationEncoder:
        """Return the encoder of the extended vector. A dimension has the gain of its source."""
        gains = np.append(self.sensor_encoder.dimension_gains, 1)[self.source_dimensions]
        return ObservationEncoder(self.specs, gains=tuple(gains.tolist()))

    def init_history(self) -> History:
        vector = jnp.zeros(len(self.specs), jnp.float32)
        observation = jnp.full(self.sensor_encoder.observation_size, MISSING, jnp.float32)
        return History(observation, vector, vector, jnp.bool_(False))

    def is_latest(self, history: History, observation: PerSensor) -> Scalar:
        """Return whether `observation` is the one that was last added to `history`."""
        return reduce_all(history.observation == _clip_magnitude(observation))

    def add_frame(
        self,
        history: History,
        observation: PerSensor,
        *,
        normalizer: Normalizer,
        action_index: PerHead,
        seconds: Scalar,
        in_episode: Scalar,
        is_decision_step: Scalar,
    ) -> History:
        """Add a frame that comes `seconds` after the last decision, whose action is `action_index`.

        Rates, traces and lags advance per decision, so they do not depend on the frame rate.
        Latches and recencies see every frame, so they keep a cue that lasts only one.
        """
        sensors = self.sensor_encoder.encode_observation(observation)
        traces = self._update_traces(history, sensors, normalizer, in_episode)
        sections = select_tree(
            in_episode,
            self._continue_episode(history, sensors, traces, action_index, seconds),
            self._start_episode(sensors, traces),
        )
        vector = jnp.concatenate([section for section in sections if len(section)])
        decision_vector = jnp.where(is_decision_step, vector, history.decision_vector)
        return History(_clip_magnitude(observation), vector, decision_vector, is_decision_step)

    def split_vector(self, vector: ObservationVector) -> Sections:
        return Sections(*jnp.split(vector, np.cumsum([len(each) for each in self._sources[:-1]])))

    def _start_episode(self, sensors: ObservationVector, traces: jax.Array) -> Sections:
        _, rates, latches, _, _, lags, *_ = self._sources
        heads = self.heads
        no_action = np.where(heads.continuous, (heads.sizes - 1) / 2, heads.sizes)
        return Sections(
            sensors,
            rates=jnp.zeros(len(rates), jnp.float32),
            latches=sensors[latches],
            traces=traces,
            recencies=self._flag_values(sensors),
            lags=sensors[lags],
            action=jnp.asarray(no_action, jnp.float32),
            clock=jnp.zeros(1, jnp.float32),
        )

    def _continue_episode(
        self,
        history: History,
        sensors: ObservationVector,
        traces: jax.Array,
        action_index: PerHead,
        seconds: Scalar,
    ) -> Sections:
        _, rates, latches, *_ = self._sources
        latest, decided = map(self.split_vector, (history.vector, history.decision_vector))
        new_rates = (sensors - decided.sensors)[rates] / jnp.maximum(seconds, MIN_RATE_SECONDS)
        has_changed = (sensors != latest.sensors)[latches]
        decay = jnp.where(history.is_after_decision, jnp.float32(TRACE_DECAY), 1)
        return Sections(
            sensors,
            rates=jnp.where(seconds < MIN_RATE_SECONDS, latest.rates, _clip_magnitude(new_rates)),
            latches=jnp.where(has_changed, latest.sensors[latches], latest.latches),
            traces=traces,
            recencies=jnp.maximum(self._flag_values(sensors), decay * latest.recencies),
            lags=history.decision_vector[self._lag_predecessors],
            action=action_index,
            clock=lerp(decided.clock, 1.0, 1 - TRACE_DECAY),
        )

    def _update_traces(
        self,
        history: History,
        sensors: ObservationVector,
        normalizer: Normalizer,
        in_episode: Scalar,
    ) -> jax.Array:
        """Average the sensor values, clipped to the input bounds, to limit a sentinel's effect."""
        _, _, _, dimensions, *_ = self._sources
        indices = self.sensor_encoder.is_continuous.cumsum()[dimensions] - 1
        lower_bound, upper_bound = (bound[indices] for bound in get_input_bounds(normalizer))
        clipped = jnp.clip(sensors[dimensions], lower_bound, upper_bound)
        previous = self.split_vector(history.decision_vector).traces
        return jnp.where(in_episode, lerp(previous, clipped, 1 - TRACE_DECAY), clipped)

    def _flag_values(self, sensors: ObservationVector) -> jax.Array:
        """Return the one-hot codes of the discrete dimensions that have long-term memory."""
        encoder = self.sensor_encoder
        if not len(columns := np.flatnonzero(self._is_long_term[encoder.one_hot_columns[0]])):
            return jnp.zeros(0, jnp.float32)
        return encoder.encode_one_hot(sensors)[columns]

    @cached_property
    def _is_long_term(self) -> np.ndarray:
        """Flag the dimensions that fit in `MAX_LONG_TERM_INPUTS`, taken in order."""
        encoder = self.sensor_encoder
        # A discrete dimension's recencies and further lags each take one one-hot code.
        code_sizes = np.bincount(encoder.one_hot_columns[0], minlength=len(encoder))
        costs = np.where(encoder.is_continuous, 2, LAG_COUNT * code_sizes)
        flags, remaining = np.zeros(len(encoder), bool), MAX_LONG_TERM_INPUTS
        for dimension, cost in enumerate(costs.tolist()):
            if 0 < cost <= remaining:
                flags[dimension], remaining = True, remaining - cost
        return flags

    @cached_property
    def _sources(self) -> tuple[np.ndarray, ...]:
        """The `source_dimensions` of each section."""
        encoder, is_long_term = self.sensor_encoder, self._is_long_term
        dimensions, column_dimensions = np.arange(len(encoder)), encoder.one_hot_columns[0]
        long_term = dimensions[encoder.is_continuous & is_long_term]
        lag_counts = (encoder.sizes > 1) * np.where(is_long_term, LAG_COUNT, 1)
        sources = (
            dimensions,
            dimensions[encoder.is_continuous],
            long_term,
            long_term,
            column_dimensions[is_long_term[column_dimensions]],
            np.repeat(dimensions, lag_counts),
            np.full(len(self.heads), -1),
            np.full(1, -1),
        )
        return tuple(each.astype(np.int32) for each in sources)

    @cached_property
    def _lag_predecessors(self) -> np.ndarray:
        """The index that each lag is copied from: its sensor's, or the next shorter lag's."""
        *earlier, lags, _, _ = self._sources
        indices = sum(map(len, earlier)) + np.arange(len(lags))
        is_first = np.diff(lags, prepend=-1) != 0
        return np.where(is_first, lags, indices - 1).astype(np.int32)


def _clip_magnitude(values: jax.Array) -> jax.Array:
    return jnp.clip(values, -MAX_MAGNITUDE, MAX_MAGNITUDE)

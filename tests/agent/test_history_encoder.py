"""The derived dimensions of `use_history`, as pure functions."""

import jax
import numpy as np
import pytest

from verve_py import Continuous, Discrete
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.history import MAX_LONG_TERM_INPUTS, TRACE_DECAY
from verve_py.agent.settings import Settings
from verve_py.agent.state import init_episode
from verve_py.features.normalization import MAX_INPUT, init_normalizer
from verve_py.spaces.frame import Layout

SENSORS = Continuous(), Discrete(3), Discrete(2)
HEADS = Discrete(2), Continuous(-1, 1)
add_frame = jax.jit(
    lambda encoder, *arguments, **keywords: encoder.add_frame(*arguments, **keywords),
    static_argnums=0,
)


def create_blueprint(sensors=SENSORS, **settings):
    return Blueprint.of(Layout(tuple(sensors), HEADS), Settings(**{"use_history": True} | settings))


def encode_frames(
    observations, *, sensors=SENSORS, seconds=0.05, decisions=None, starts=(0,), scale=0.0
):
    """Return the sections after the last frame. `decisions` and `starts` are frame indices."""
    blueprint = create_blueprint(sensors)
    encoder, normalizer = blueprint.history_encoder, init_normalizer(blueprint.encoder)
    history, normalizer = (
        encoder.init_history(),
        normalizer._replace(scale=normalizer.scale + scale),
    )
    for index, observation in enumerate(observations):
        history = add_frame(
            encoder,
            history,
            np.float32(observation),
            normalizer=normalizer,
            action_index=np.float32([1, 3.5]),
            seconds=np.float32(seconds),
            in_episode=index not in starts,
            is_decision_step=decisions is None or index in decisions,
        )
    sections = encoder.split_vector(history.vector)
    return sections._make(section.tolist() for section in sections)


def test_first_frame_forgets_previous_episode():
    sections = encode_frames([[9, 0, 0], [7, 1, 0], [2, 2, 1]], starts=(0, 2))
    assert sections == encode_frames([[2, 2, 1]])
    assert sections._asdict() == {
        "sensors": [2, 2, 1],
        "rates": [0],
        "latches": [2],
        "traces": [2],
        "recencies": [0, 0, 1, 0, 1],
        "lags": [2, 2, 2, 2, 1, 1, 1, 1],
        "action": [2, 2],  # No discrete option, and the middle one of five levels.
        "clock": [0],
    }


@pytest.mark.parametrize("sentinel", [-1e9, 3e38])
def test_sentinel_has_bounded_effect_on_trace(sentinel):
    bound = np.sign(sentinel) * MAX_INPUT * 2
    (trace,) = encode_frames([[1, 0, 0], [sentinel, 0, 0]], scale=2.0).traces
    assert trace == pytest.approx(TRACE_DECAY + (1 - TRACE_DECAY) * bound)
    assert encode_frames([[sentinel, 0, 0]], scale=2.0).traces == [bound]


def test_lags_hold_each_discrete_sensors_latest_values():
    sections = encode_frames(
        [[0, *pair] for pair in zip([1, 2, 0, 0, 1, 2], [0, 1] * 3, strict=True)]
    )
    assert sections.lags == [1, 0, 0, 2, 0, 1, 0, 1]
    assert sections.action == [1, 3.5]


@pytest.mark.parametrize("seconds", [0.01, 0.5])
def test_rate_is_change_per_second(seconds):
    sections = encode_frames([[1, 0, 0], [1 + 3 * seconds, 0, 0]], seconds=seconds)
    assert sections.rates == pytest.approx([3], rel=1e-4)


def test_rate_stays_finite_for_zero_dt_and_huge_values():
    assert encode_frames([[1, 0, 0], [2, 0, 0]], seconds=0).rates == [0]
    sections = encode_frames([[3e38, 0, 0], [-3e38, 0, 0]], seconds=1e-5)
    assert np.isfinite(np.concatenate(sections)).all()


def test_rate_of_circular_sensor_is_continuous_where_its_ends_meet():
    sensors = [Continuous(0, 360, circular=True)]
    sections = encode_frames([[359], [1]], sensors=sensors, seconds=1)
    assert sections.rates == pytest.approx([0, np.radians(2)], abs=1e-4)


def test_cue_outlasts_100_decisions():
    sections = encode_frames([[5, 2, 0]] + [[0, 0, 0]] * 100)
    assert sections.latches == [5]
    assert sections.traces == pytest.approx([5 / np.e], rel=1e-3)
    assert sections.recencies == pytest.approx([1, 0, 1 / np.e, 1, 0], rel=1e-3)
    assert sections.clock == pytest.approx([1 - 1 / np.e], rel=1e-3)


def test_cue_between_decisions_is_kept_and_advances_no_lag():
    blank = [0, 0, 0]
    sections = encode_frames([blank, [5, 2, 0], blank, blank], decisions=(0, 3))
    assert (sections.latches, sections.recencies[2]) == ([5], 1)
    assert sections.lags == [0] * 8
    assert sections.clock == pytest.approx([1 - TRACE_DECAY])


@pytest.mark.parametrize(
    "sensors",
    [[], [Discrete(1)], [Continuous()] * 500, [Discrete(2)] * 250, [Discrete(2**24), Continuous()]],
    ids=["none", "constant", "wide", "wide discrete", "large"],
)
def test_history_at_most_doubles_inputs_plus_a_constant(sensors):
    blueprint = create_blueprint(sensors)
    action_and_clock_count = 3 + 1 + 1
    limit = 2 * blueprint.sensor_encoder.input_count + MAX_LONG_TERM_INPUTS + action_and_clock_count
    assert blueprint.encoder.input_count <= limit
    sections = encode_frames([[0] * len(sensors)] * 2, sensors=sensors)
    assert sum(map(len, sections)) == len(blueprint.encoder)


def test_default_agent_has_no_history():
    blueprint = create_blueprint(use_history=False)
    assert (len(blueprint.encoder), init_episode(blueprint).history) == (len(SENSORS), None)


@pytest.mark.parametrize("value", ["false", 4, None])
def test_invalid_use_history_raises_value_error(value):
    with pytest.raises(ValueError, match="use_history must be True or False"):
        Settings(use_history=value)

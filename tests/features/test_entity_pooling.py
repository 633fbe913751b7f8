"""The values of an entity list's summary, and its invariance to the order of the entities."""

import math
from functools import partial

import jax
import numpy as np
import pytest

from verve_py import Continuous, Discrete, Entities
from verve_py.features.entity_pooling import summarize_observation
from verve_py.features.normalization import denormalize_inputs, init_normalizer, normalize_vector
from verve_py.features.observation_encoder import ObservationEncoder
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.declarations import parse_sensors
from verve_py.spaces.entity_summary import find_entity_layouts, list_summary_sensors


def create_summarizer(sensors):
    space = parse_sensors(sensors)
    parser, labels = ObservationParser(space), [each.label for each in list_summary_sensors(space)]
    summarize = jax.jit(partial(summarize_observation, find_entity_layouts(space)))

    def get_summary(obs):
        values = summarize(np.array(parser.parse(obs), np.float32))
        return dict(zip(labels, values.tolist(), strict=True))

    return get_summary


@pytest.fixture(scope="module")
def summarize_foes():
    # The ranges have different offsets: 1e6 for the foes' x, and 0 for the player's.
    fields = {
        "x": Continuous(1e6, 1e6 + 99),
        "y": Continuous(0, 99),
        "health": Continuous(),
        "kind": Discrete(2),
        "bearing": Continuous(-180, 180, circular=True),
    }
    get_summary = create_summarizer(
        {"x": Continuous(), "foes": Entities(fields, 19), "y": Continuous()}
    )
    return lambda rows: get_summary(
        {"x": 1e6 + 10, "y": 20, "foes": [(1e6 + 10 + x, 20 + y, *rest) for x, y, *rest in rows]}
    )


def test_summary_holds_nearest_and_extreme_entities(summarize_foes):
    summary = summarize_foes(
        [(0, 16, 5, 0, 90), (3, -4, 70, 0, 180), (-9, 0, 5, 1, -90), (0, 49, 80, 0, 10)]
    )
    expected = {
        "kind=0.log1p(count)": math.log(4),
        "kind=0.nearest[0].direction(x)": 3 / 5,
        "kind=0.nearest[0].direction(y)": -4 / 5,
        "kind=0.nearest[0].sqrt(distance)": 5**0.5,
        "kind=0.nearest[0].cos(bearing)": -1,
        "kind=0.nearest[1].sqrt(distance)": 4,
        "kind=1.nearest[0].sin(bearing)": -1,
        "kind=1.nearest[1].health": 0,  # There is no such entity.
        "min(health).sqrt(distance)": 3,  # The nearer of the two with health 5.
        "min(health).kind": 1,
        "max(health).sqrt(distance)": 7,
        "max(cos(bearing)).health": 80,
        "mean.health": (5 + 70 + 5 + 80) / 4,
    }
    assert {label: summary[f"foes.{label}"] for label in expected} == pytest.approx(expected)
    assert (summary["x"], summary["y"]) == (1e6 + 10, 20)


def test_empty_list_gives_zeros(summarize_foes):
    assert {value for label, value in summarize_foes([]).items() if "foes" in label} == {0}


@pytest.mark.parametrize("has_ties", [False, True])
def test_every_order_gives_identical_bits(summarize_foes, has_ties):
    rng = np.random.default_rng(0)
    for count in range(1, 20):
        rows = rng.integers(-1, 2, (count, 5)) * 1.0 if has_ties else rng.normal(0, 9, (count, 5))
        rows[:, 3] = rng.integers(2, size=count)
        summaries = (summarize_foes(rng.permutation(rows)).values() for _ in range(8))
        assert len({np.array(list(each)).tobytes() for each in summaries}) == 1


def test_extreme_values_give_a_finite_summary(summarize_foes):
    summary = summarize_foes([(1e15, -1e15, 1e15, 0, 1e15), (0, 0, 0, 1, 0)])
    assert np.isfinite(list(summary.values())).all()


def test_secondary_values_are_smaller_network_inputs():
    (layout,) = find_entity_layouts(parse_sensors(Entities(Continuous(0, 1), nearest_count=2)))
    encoder = ObservationEncoder(tuple(output.spec for output in layout.outputs), (layout,))
    ones = np.ones(4, np.float32)  # The count, two entities and the mean.
    normalizer = init_normalizer(encoder)._replace(scale=ones)
    inputs = normalize_vector(encoder, normalizer, ones)
    assert inputs.tolist() == [1, 1, 0.25, 0.25]
    assert denormalize_inputs(encoder, normalizer, inputs).tolist() == [1, 1, 1, 1]


def test_discrete_entities_are_counted_by_value():
    summary = create_summarizer(Entities(Discrete(13), 5))([12, 3, 12])
    counts = [round(math.expm1(summary[f"obs.value={value}.log1p(count)"])) for value in range(13)]
    assert counts == np.bincount([12, 3, 12]).tolist()

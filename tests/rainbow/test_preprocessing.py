"""Image detection, downsampling, normalisation, and the parsing of array observations."""

import jax
import numpy as np
import pytest
from gymnasium import spaces

from verve_py import Continuous, Discrete, Layout
from verve_py.inputs.array_parser import ArrayObservationParser
from verve_py.inputs.observations import ObservationParser
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.images import ImagePreprocessor
from verve_py.rainbow.preprocessing import RunningNormalizer
from verve_py.rainbow.settings import RainbowSettings
from verve_py.spaces import declarations, tree
from verve_py.spaces.declarations import Pixels
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space


def create_config(shape, spec=Continuous(0, 255), heads=(Discrete(2),), **changes):  # noqa: B008
    layout = Layout((spec,) * int(np.prod(shape)), heads, arrays=((0, shape),))
    return StaticConfig.from_layout(layout, RainbowSettings(**changes))


@pytest.mark.parametrize(
    ("shape", "sides", "channel_count", "is_grid"),
    [
        ((10, 10, 4), (10, 10), 4, True),
        ((10, 10, 10), (10, 10), 10, True),
        ((8, 8, 12), (8, 8), 12, True),
        ((12, 8, 8), (8, 8), 12, True),
        ((10, 5), (10, 6), 1, True),
        ((56, 56, 3), (32, 32), 3, False),
        ((84, 84, 3), (48, 48), 3, False),
        ((3, 84, 84), (48, 48), 3, False),
        ((4, 84, 84, 3), (48, 48), 12, False),
        ((210, 160, 3), (48, 36), 3, False),
    ],
)
def test_output_size_follows_the_image_shape(shape, sides, channel_count, is_grid):
    (image,) = create_config(shape).images
    assert (image.output_sides, image.channel_count, image.is_grid) == (
        sides,
        channel_count,
        is_grid,
    )


def test_small_or_unbounded_arrays_are_vector_sensors():
    assert len(create_config((3, 3)).vector_sensors) == 9
    assert len(create_config((8, 8), Continuous()).vector_sensors) == 64


def test_large_image_is_average_pooled_and_grouped_into_patches():
    image = np.random.default_rng(0).uniform(-1, 1, (3, 64, 64))
    preprocessor = ImagePreprocessor(0, image.shape, low=-1, high=1, resolution=42)
    stored = np.asarray(jax.jit(preprocessor.extract_bytes)(image.ravel()))
    stored = stored.reshape(4, 4, 2, 2, 4, 4, 3)
    pooled = 127.5 * (1 + image.reshape(3, 32, 2, 32, 2).mean(axis=(2, 4)))
    # Region (1, 2) starts at pixel (8, 16), and its patch (1, 0) four rows further down.
    np.testing.assert_allclose(
        stored[1, 2, 1, 0], pooled[:, 12:16, 16:20].transpose(1, 2, 0), atol=0.51
    )


@pytest.mark.parametrize(
    "offsets",
    [
        [0] * 999 + [1e9],
        [0] * 10 + [1e30] + [0] * 999,
        ([0] * 20 + [1e30]) * 50,
        [-1e4] * 120 + [0] * 2000,
    ],
)
def test_outlier_barely_moves_the_normalizer(offsets):
    normalizer = RunningNormalizer(np.zeros(1, np.float32), np.zeros(1, np.float32))
    add_vectors, rng = jax.jit(RunningNormalizer.add_vectors), np.random.default_rng(0)
    # Ordinary values have a mean of 10 and a mean absolute deviation of 1.
    values = np.where(offsets, offsets, rng.uniform(8, 12, len(offsets))).astype(np.float32)
    for index in range(len(values)):
        rows = values[[index, *rng.integers(index + 1, size=15)], None]
        normalizer = add_vectors(normalizer, rows, np.int32(index))
    # The sentinel is one of 16 distinct values in 60% of the samples, clipped to 3 deviations.
    np.testing.assert_allclose(normalizer, [[10], [1]], atol=0.2 if offsets[0] else 0.11)


def test_constant_sensor_normalizes_to_zero():
    normalizer, rows = RunningNormalizer(*np.zeros((2, 1), np.float32)), np.full((15, 1), 0.7, "f4")
    normalizer = jax.jit(RunningNormalizer.add_vectors)(normalizer, rows, np.int32(0))
    assert normalizer.normalize_values(rows[0]) == 0


def test_joint_actions_are_all_combinations_of_the_heads():
    heads = Discrete(2), Continuous(0, 1, resolution=2), Discrete(3)
    config = create_config((5, 5), heads=heads)
    assert len(config.joint_actions) == 12
    mask = np.asarray(config.get_joint_mask(np.array([False, True, False, True, False])))
    assert config.joint_actions[mask].tolist() == [[1, 0, 1], [1, 1, 1]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"heads": (Discrete(100),) * 2}, "combinations of actions"),
        ({"capacity": 10_000_000}, "lower the capacity"),
        ({"heads": (Discrete(4000),), "width": 4000}, "lower the width"),
        ({"noisy": 1}, "noisy must be True or False"),
        ({"discount": 1.5}, "discount must be a number"),
    ],
)
def test_invalid_or_oversized_settings_raise(changes, message):
    with pytest.raises(ValueError, match=message):
        create_config((36, 36, 3), **changes)


MIXED_SPACE = spaces.Dict(
    board=spaces.MultiBinary((5, 5)),
    clock=spaces.Box(-np.inf, np.inf, (1,), np.float64),
    door=spaces.Discrete(3, start=1),
    view=spaces.Box(0, 255, (6, 7, 3), np.uint8),
)


def test_array_reader_matches_scalar_reader():
    form = convert_gymnasium_space(MIXED_SPACE, is_action=False)
    array_reader, scalar_reader = ArrayObservationParser(form), ObservationParser(form)
    MIXED_SPACE.seed(0)
    for _ in range(3):
        obs = MIXED_SPACE.sample()
        obs["clock"] += 1e9
        assert array_reader.parse(obs, learning=True).tolist() == scalar_reader.parse(
            obs, learning=True
        )
    assert array_reader.offsets == scalar_reader.offsets
    assert tree.find_arrays(form) == ((0, (5, 5)), (27, (6, 7, 3)))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"view": np.zeros((7, 6, 3))}, r"'view' must have shape \(6, 7, 3\)"),
        ({"view": np.full((6, 7, 3), np.nan)}, r"'view\[0, 0, 0\]' must be a finite"),
        ({"view": np.full((6, 7, 3), "1")}, r"'view\[0, 0, 0\]' must be a finite"),
        ({"board": np.eye(5) / 2}, r"'board\[0, 0\]' must be a whole number"),
        ({"door": 0}, "'door' must be a whole number from 1 to 3"),
    ],
)
def test_invalid_value_raises_with_its_name(change, message):
    with pytest.raises(ValueError, match=message):
        ArrayObservationParser(convert_gymnasium_space(MIXED_SPACE, is_action=False)).parse(
            MIXED_SPACE.sample() | change
        )


@pytest.mark.parametrize("reader_type", [ArrayObservationParser, ObservationParser])
def test_single_image_needs_no_dict(reader_type):
    image = np.arange(30, dtype=np.uint8).reshape(5, 6, 1)
    read = reader_type(declarations.parse_sensors({"view": Pixels(5, 6, 1)})).parse
    assert list(read(image)) == list(read({"view": image})) == list(range(30))

"""A batch in Gymnasium's layout must be equivalent to its rows, taken one by one."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py.inputs.batches import BatchParser
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.action_decoding import create_batch_decoder, create_decoder
from verve_py.spaces.declarations import parse_actions
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import iter_labelled_scalars

LEAF_SPACES = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(-2, 3, (2,)),
        spaces.Box(0, 1, (2, 3), np.float64),
        spaces.Box(0, 100, (1,), np.int32),
        spaces.MultiDiscrete([2, 5]),
        spaces.MultiBinary(2),
    ]
)
NESTED_SPACES = st.recursive(
    LEAF_SPACES,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zam"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)
QUICK_SETTINGS = settings(derandomize=True, deadline=None, max_examples=60)


@QUICK_SETTINGS
@given(NESTED_SPACES, st.integers(1, 3))
def test_batched_observations_equal_their_parsed_rows(space, size):
    row_parser, batched_space = (
        ObservationParser(convert_gymnasium_space(space, is_action=False)),
        batch_space(space, size),
    )
    parser, active = (
        BatchParser(size, row_parser, MaskParser(parse_actions(2))),
        np.ones(size, bool),
    )
    batched_space.seed(0)
    batch = batched_space.sample()
    rows = list(iterate(batched_space, batch))
    expected = [row_parser.parse_raw(row) for row in rows]
    np.testing.assert_array_equal(parser.parse_observations("obs", batch, active), expected)
    np.testing.assert_array_equal(parser.parse_observations("obs", rows, active), expected)


@QUICK_SETTINGS
@given(NESTED_SPACES, st.integers(1, 3))
def test_batched_actions_equal_their_decoded_rows(space, size):
    action_space, rng = convert_gymnasium_space(space, is_action=True), np.random.default_rng(0)
    outputs = np.array(
        [
            rng.integers(head.spec.size, size=size)
            if isinstance(head.spec, Discrete)
            else rng.uniform(head.spec.low, head.spec.high, size)
            for _, head in iter_labelled_scalars(action_space)
        ],
        np.float32,
    )
    batch, batched_space = (
        create_batch_decoder(action_space)(iter(outputs)),
        batch_space(space, size),
    )
    for action, row in zip(iterate(batched_space, batch), outputs.T.tolist(), strict=True):
        assert action in space
        expected = spaces.flatten(space, create_decoder(action_space)(iter(row)))
        np.testing.assert_array_equal(spaces.flatten(space, action), expected)


def test_invalid_nested_value_is_reported_only_in_an_active_row():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(rays=spaces.Box(0, 1, (2,)))])
    row_parser = ObservationParser(convert_gymnasium_space(space, is_action=False))
    parser = BatchParser(2, row_parser, MaskParser(parse_actions(2)))
    batch = (np.array([1, 0]), {"rays": np.array([[0.5, 1], [0, np.nan]])})
    assert parser.parse_observations("obs", batch, np.array([True, False]))[0].tolist() == [
        1,
        0.5,
        1,
    ]
    with pytest.raises(ValueError, match=r"Body 1: Sensor 'obs\[1\].rays\[1\]'"):
        parser.parse_observations("obs", batch, np.array([True, True]))


def test_masks_may_be_given_by_head():
    mask_parser = MaskParser(parse_actions({"move": 2, "fire": 2}))
    parser, active = (
        BatchParser(2, ObservationParser(parse_actions(2)), mask_parser),
        np.ones(2, bool),
    )
    masks = parser.parse_masks({"fire": np.array([[1, 0], [0, 1]])}, active, ~active)
    assert masks.tolist() == [[1, 1, 1, 0], [1, 1, 0, 1]]

"""Action masks, including those that Gymnasium's spaces define, singly and in batches."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py.inputs.batches import BatchParser
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.action_decoding import create_decoder
from verve_py.spaces.declarations import parse_actions
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space
from verve_py.spaces.specs import Continuous, Discrete
from verve_py.spaces.tree import list_scalars

HEADS = {"z": ["left", "right"], "a": Continuous(-1, 1), "m": 3}
ARBITRARY_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=5)
        | st.dictionaries(st.sampled_from(["unknown", "z", "m"]), inner, max_size=3)
    ),
    max_leaves=6,
)
SPACES = st.recursive(
    st.sampled_from(
        [
            spaces.Discrete(3, start=-1),
            spaces.Discrete(2),
            spaces.Box(-2, 3, (2,)),
            spaces.MultiDiscrete([2, 2]),
            spaces.MultiDiscrete([4]),
            spaces.MultiDiscrete([[11, 11], [7, 6]], dtype=np.uint8),
            spaces.MultiBinary(1),
            spaces.MultiBinary(2),
            spaces.MultiBinary((2, 2)),
        ]
    ),
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zam"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=4,
)


def create_forcing_mask(space, rng):
    """Return a mask that leaves one legal action in each discrete head."""

    def create_one_hot(sizes):
        if np.ndim(sizes):
            return tuple(map(create_one_hot, sizes))
        return np.eye(sizes, dtype=np.int8)[rng.integers(sizes)]

    if isinstance(space, spaces.Dict):
        return {key: create_forcing_mask(part, rng) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(create_forcing_mask(part, rng) for part in space)
    if isinstance(space, spaces.MultiBinary):
        return rng.integers(2, size=space.shape, dtype=np.int8)
    if isinstance(space, spaces.Box):
        return None
    return create_one_hot(space.n if isinstance(space, spaces.Discrete) else space.nvec)


def create_batch_parser(space, size):
    parser = MaskParser(convert_gymnasium_space(space, is_action=True))
    return BatchParser(size, ObservationParser(parse_actions(2)), parser)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(SPACES, st.integers(1, 3))
def test_mask_allows_the_action_that_gymnasium_samples(space, size):
    action_space, rng = convert_gymnasium_space(space, is_action=True), np.random.default_rng(0)
    masks = [create_forcing_mask(space, rng) for _ in range(size)]
    if masks[0] is None:
        return
    rows = [MaskParser(action_space).parse(mask) for mask in masks]
    flags = iter(rows[0])
    heads = [
        [next(flags) for _ in range(head_space.spec.size)]
        if isinstance(head_space.spec, Discrete)
        else [1]
        for head_space in list_scalars(action_space)
    ]
    assert all(sum(head) == 1 for head in heads)
    action = create_decoder(action_space)(np.argmax(head) for head in heads)
    for actual, expected in zip(
        jax.tree.leaves(action), jax.tree.leaves(space.sample(mask=masks[0])), strict=True
    ):
        assert expected.dtype.kind == "f" or np.array_equal(actual, expected)

    parser, active = create_batch_parser(space, size), np.ones(size, bool)
    for batch in (masks, jax.tree.map(lambda *leaves: np.stack(leaves), *masks)):
        assert parser.parse_masks(batch, active, ~active).tolist() == rows


def test_crowd_accepts_mask_of_batched_space():
    space = spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])
    mask = create_forcing_mask(batch_space(space, 2), np.random.default_rng(1))
    masks = create_batch_parser(space, 2).parse_masks(mask, np.ones(2, bool), np.zeros(2, bool))
    np.testing.assert_array_equal(masks, np.hstack(mask))


def test_multi_binary_mask_of_two_allows_both_values():
    parser = MaskParser(convert_gymnasium_space(spaces.MultiBinary(3), is_action=True))
    assert parser.parse(np.array([0, 1, 2], np.int8)) == [1, 0, 0, 1, 1, 1]
    with pytest.raises(ValueError, match="or 2 to allow both"):
        parser.parse(np.array([0, 1, 3], np.int8))


@pytest.mark.parametrize(
    "mask",
    [
        [True, True, False, True, False],
        np.array([1, 1, 0, 1, 0], np.int8),
        {"m": (False, True, False)},
        {"z": {"right", "left"}, "m": (False, True, False)},
        (np.ones(2, np.int8), np.array([0, 1, 0])),
    ],
)
def test_all_mask_types_parse_to_equal_flags(mask):
    assert MaskParser(parse_actions(HEADS)).parse(mask) == [True, True, False, True, False]


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1, 0, 0, 0], "no legal option for 'm'"),
        ([1, 1], "must hold 5 flags"),
        ([0, 1, 2, 3, 4], "must hold 5 flags"),
        ({"m": [1]}, r"mask\['m'\] must hold 3 flags"),
        ({"z": ["left", "up"]}, r"or the legal ones among \['left', 'right'\]"),
        ({"z": "left"}, "must hold 2 flags"),
        ({"z": []}, "no legal option for 'z'"),
        ({"m": {False, True}}, "must hold 3 flags"),
        ({"a": [1]}, "mask names 'a'"),
    ],
)
def test_invalid_mask_error_names_the_head(mask, message):
    with pytest.raises(ValueError, match=message):
        MaskParser(parse_actions(HEADS)).parse(mask)


@pytest.mark.parametrize("container_type", [list, tuple, set, np.array])
def test_mask_may_name_the_legal_actions(container_type):
    parser = MaskParser(parse_actions(["attack", "heal", "block"]))
    assert parser.parse(container_type(["block", "attack"])) == [True, False, True]


def test_last_step_may_have_no_legal_action():
    mask = [0, 1, 0, 0, 0]
    assert MaskParser(parse_actions(HEADS)).parse(mask, is_last_step=True) == [0, 1, 1, 1, 1]
    assert mask == [0, 1, 0, 0, 0]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(ARBITRARY_VALUES)
def test_arbitrary_mask_is_valid_or_raises_value_error(mask):
    try:
        flags = MaskParser(parse_actions(HEADS)).parse(mask)
    except ValueError:
        return
    assert len(flags) == 5
    assert any(flags[:2])
    assert any(flags[2:])

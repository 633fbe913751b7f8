import numpy as np
import pytest
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st

from tests.inputs.test_batches import NESTED_SPACES, QUICK_SETTINGS
from verve_py import Continuous
from verve_py.inputs.actions import ActionParser
from verve_py.inputs.batches import BatchParser
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.declarations import parse_actions
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space


def parse_batch(space, batch, active):
    parser = BatchParser(len(active), ObservationParser(space), MaskParser(space))
    return parser.parse_actions("applied", batch, np.array(active), ActionParser(space))


@QUICK_SETTINGS
@given(NESTED_SPACES, st.integers(1, 3))
def test_batched_actions_equal_their_parsed_rows(gymnasium_space, size):
    space = convert_gymnasium_space(gymnasium_space, is_action=True)
    batched_space = batch_space(gymnasium_space, size)
    batched_space.seed(0)
    batch = batched_space.sample()
    rows = list(iterate(batched_space, batch))
    expected = list(map(ActionParser(space).parse, rows))
    for form in (batch, rows):
        np.testing.assert_array_equal(parse_batch(space, form, [True] * size), expected)


@pytest.mark.parametrize(
    ("gear", "push", "head"),
    [(3, 0, "gear"), (0.5, 0, "gear"), (0, 2, "push"), (0, np.nan, "push")],
)
def test_invalid_action_is_reported_only_in_an_active_row(gear, push, head):
    space = parse_actions({"gear": 3, "push": Continuous(-1, 1)})
    batch = {"gear": np.array([2, gear]), "push": np.array([0.5, push])}
    assert parse_batch(space, batch, [True, False]).tolist() == [[2, 0.5], [0, 0]]
    with pytest.raises(ValueError, match=f"Body 1: Action '{head}'"):
        parse_batch(space, batch, [True, True])

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous
from verve_py.spaces.action_decoding import create_batch_decoder, create_decoder
from verve_py.spaces.declarations import parse_actions
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space


def test_actions_are_python_values_in_the_declared_order():
    space = parse_actions({"z": ["left", "right"], "a": Continuous(-1, 1), "m": 3})
    action = create_decoder(space)(iter([1.0, 0.5, 2.0]))
    assert list(action.items()) == [("z", "right"), ("a", 0.5), ("m", 2)]
    assert [type(value) for value in action.values()] == [str, float, int]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.floats(-1e3, 1e3), st.floats(1e-2, 1e3))
def test_float32_rounding_never_takes_an_action_out_of_bounds(low, width):
    decode = create_decoder(parse_actions(Continuous(low, low + width)))
    for bound in (low, low + width):
        action = decode(iter([float(np.float32(bound))]))
        assert low <= action <= low + width
        assert action == pytest.approx(bound, abs=2e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_batch_of_actions_has_dtype_of_space(dtype):
    space = convert_gymnasium_space(spaces.Discrete(3, start=1, dtype=dtype), is_action=True)
    batch = create_batch_decoder(space)(iter(np.float32([[0, 2]])))
    assert (batch.tolist(), batch.dtype) == ([1, 3], dtype)

import numpy as np
import pytest
from gymnasium import spaces

from tests.runtime.toy import ToyAgent
from verve_py import Continuous, Discrete
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space
from verve_py.spaces.tree import iter_labelled_scalars

MIXED = spaces.Dict(
    [
        ("z", spaces.Discrete(3, start=-1, dtype=np.int32)),
        ("grid", spaces.Box(-0.1, 0.3, (2, 2), np.float32)),
        ("scalar", spaces.Box(-0.1, 0.3, (), np.float64)),
        ("fixed", spaces.Box(0.5, 0.5, (1,), np.float32)),
        ("levels", spaces.Box(np.array([-2, 0]), np.array([2, 100]), dtype=np.int8)),
        (
            "a",
            spaces.Tuple([spaces.MultiDiscrete([[2, 3]], start=[[5, 0]]), spaces.MultiBinary(2)]),
        ),
    ]
)


def test_observations_and_actions_match_the_space_before_and_after_loading(tmp_path):
    original = ToyAgent.from_spaces(MIXED, MIXED, seed=0)
    original.save(tmp_path / "a.xml")
    assert ToyAgent.load(tmp_path / "a.xml").description.actions == original.description.actions
    MIXED.seed(0)
    for agent in (original, ToyAgent.load(tmp_path / "a.xml")):
        for _ in range(20):
            obs = MIXED.sample()
            action = agent.update(obs)
            assert action in MIXED
            assert list(action) == list(obs)
            for key in ("grid", "scalar", "fixed", "levels"):
                assert (action[key].dtype, action[key].shape) == (obs[key].dtype, obs[key].shape)
            arrays = [obs["z"] + 1, obs["grid"], obs["scalar"], obs["fixed"], obs["levels"]]
            arrays += [obs["a"][0] - [5, 0], obs["a"][1]]
            expected = np.concatenate([np.ravel(part) for part in arrays]).astype(np.float32)
            np.testing.assert_array_equal(agent.state.frame.observation, expected)
    with pytest.raises(ValueError, match=r"'grid' must have shape \(2, 2\)"):
        original.update(obs | {"grid": np.zeros(3)})
    with pytest.raises(ValueError, match=r"'grid\[1, 0\]' must be a finite"):
        original.update(obs | {"grid": [[0, 0], [np.nan, 0]]})


@pytest.mark.parametrize(
    ("low", "high", "dtype", "spec"),
    [
        (-np.inf, np.inf, np.float64, Continuous()),
        (0, np.finfo(np.float32).max, np.float32, Continuous(low=0)),
        (-np.inf, np.inf, np.int64, Continuous()),
        (0, 255, np.uint8, Continuous(0, 255)),
        (0, 4, np.int32, Continuous(0, 4, resolution=5)),
        (0, 1, np.bool_, Discrete(2)),
    ],
)
def test_box_bounds_and_dtype_determine_the_spec(low, high, dtype, spec):
    space = convert_gymnasium_space(spaces.Box(low, high, (1,), dtype), is_action=False)
    assert [sensor.spec for _, sensor in iter_labelled_scalars(space)] == [spec]


def test_oversized_tuple_space_is_rejected():
    with pytest.raises(ValueError, match="Too many values in one space"):
        convert_gymnasium_space(spaces.Tuple([spaces.Box(0, 1, (1000,))] * 1000), is_action=False)


def test_unsupported_space_error_names_the_cause():
    with pytest.raises(ValueError, match="observation_space holds Text"):
        ToyAgent.from_spaces(spaces.Text(3), spaces.Discrete(2))
    with pytest.raises(ValueError, match=r"'action\[0\]' needs a finite low and high"):
        ToyAgent.from_spaces(spaces.Discrete(2), spaces.Box(-np.inf, np.inf, (1,)))

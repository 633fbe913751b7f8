import jax.numpy as jnp
import numpy as np
import pytest

from verve_py import Continuous, Discrete
from verve_py.spaces.action_encoding import ActionEncoding

MIXED = ActionEncoding((Discrete(2), Continuous(-1, 1, resolution=3), Discrete(4)))


def test_heads_are_concatenated():
    assert (MIXED.sizes.tolist(), MIXED.starts.tolist()) == ([2, 3, 4], [0, 2, 5])
    assert (len(MIXED), MIXED.action_count, MIXED.joint_action_count) == (3, 9, 24)


@pytest.mark.parametrize(
    ("head", "levels"),
    [
        (Discrete(3), [0, 1, 2]),
        (Continuous(-2, 2), [-2, -1, 0, 1, 2]),
        (Continuous(0, 360, circular=True, resolution=4), [0, 90, 180, 270]),
        (Continuous(2, 4, resolution=1), [3]),
    ],
)
def test_action_index_decodes_to_its_level(head, levels):
    encoding = ActionEncoding((head,))
    assert encoding.get_levels(0).tolist() == levels
    assert encoding.decode_action(jnp.array([len(levels) - 1])).tolist() == levels[-1:]


def test_mask_leaves_continuous_heads_legal():
    mask = MIXED.expand_mask(np.array([0, 1, 1, 0, 0, 0], bool))
    assert MIXED.group_by_head(mask, False).tolist() == [[0, 1, 0, 0], [1, 1, 1, 0], [1, 0, 0, 0]]
    assert MIXED.expand_mask(True).all()

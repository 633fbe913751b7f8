from functools import partial

import jax
import numpy as np
import pytest

from verve_py import Continuous, Discrete, Layout
from verve_py.rainbow import replay
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.preprocessing import Observation
from verve_py.rainbow.settings import RainbowSettings

pytestmark = pytest.mark.unoptimized

HEADS = Discrete(3), Continuous(-2, 2), Continuous(0, 360, resolution=4, circular=True)
CONFIG = StaticConfig.from_layout(Layout((Continuous(),), HEADS), RainbowSettings(capacity=100))
find_joint_indices = jax.jit(jax.vmap(CONFIG.find_joint_index))


def test_each_joint_action_maps_to_its_own_index():
    assert find_joint_indices(CONFIG.joint_actions).tolist() == list(range(3 * 5 * 4))


def test_value_between_levels_maps_to_nearest_level():
    applied = np.float32([[2, 0.4, 314], [0, 0.6, 316], [1, -1.6, 360]])
    nearest = CONFIG.joint_actions[find_joint_indices(applied)]
    assert nearest.tolist() == [[2, 0, 270], [0, 1, 0], [1, -2, 0]]


def test_n_step_return_stops_before_overridden_action():
    @partial(jax.jit, static_argnums=0)
    def build_batch(config):
        def add_frame(index, buffer):
            action = index + replay.OVERRIDDEN_FLAG * (index == 3)
            observation, mask = Observation((), np.zeros(1)), np.ones(60, bool)
            entry = replay.Entry(observation, action, 10.0**index, index, index < 0, mask, index)
            return replay.add_entry(config, buffer, entry, ended=False)

        buffer = jax.lax.fori_loop(0, 6, add_frame, replay.init_buffer(config))
        return replay.build_batch(config, buffer, np.arange(3), 1.0)

    batch = build_batch(CONFIG)
    assert batch.action.tolist() == [1, 2, 3]
    # The overridden action's own return continues through the agent's later actions.
    assert batch.reward.tolist() == pytest.approx([110, 100, 111_000])
    assert batch.discount.tolist() == [1, 1, 1]

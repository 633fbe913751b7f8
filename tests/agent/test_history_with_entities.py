"""`use_history` extends the summary of an entity list."""

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py.agent.state import init_episode
from verve_py.features.normalization import init_normalizer

pytestmark = pytest.mark.unoptimized


def test_history_holds_the_rate_of_the_nearest_entity_in_any_order():
    sensors = {"items": verve.Entities({"dx": verve.Continuous()}, max_count=4)}
    blueprint = verve.Agent(sensors, 2, use_history=True).blueprint  # Compiles nothing.
    encoder, action_index = blueprint.history_encoder, np.zeros(1, np.float32)

    @jax.jit
    def extend_observations(first, second):
        history = init_episode(blueprint).history
        for in_episode, observation in ((False, first), (True, second)):
            history = encoder.add_frame(
                history,
                observation,
                normalizer=init_normalizer(blueprint.encoder),
                action_index=action_index,
                seconds=0.5,
                in_episode=in_episode,
                is_decision_step=True,
            )
        return encoder.split_vector(history.vector)

    first = np.float32([4, 9, 0, 0, 2])  # Four slots, then the count.
    sections = extend_observations(first, np.float32([1, 9, 0, 0, 2]))
    swapped = extend_observations(first, np.float32([9, 1, 0, 0, 2]))
    assert all(map(np.array_equal, sections, swapped))
    before = extend_observations(first, first).sensors
    assert np.any(sections.rates)
    assert np.allclose(sections.rates, (sections.sensors - before) / 0.5)
    assert init_episode(blueprint).history.observation.shape == first.shape

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py.features.observation_encoder import ObservationEncoder


@pytest.mark.slow
def test_rollout_reaches_goal_after_training():
    agent = verve.Agent({"cell": verve.Discrete(5)}, ["left", "right"], seed=0)
    (first_step,) = agent.imagine(1)  # An untried action reaches `uncertainty_limit` in one step.
    assert first_step.uncertainty == 1

    cell = 0
    for _ in range(100):
        action = agent.update(cell, float(cell == 4), terminated=cell == 4)
        cell = 0 if cell == 4 else max(cell + (1 if action == "right" else -1), 0)
    before, steps = agent.state, agent.imagine(1)
    assert [(step.action, step.obs, step.reward, step.uncertainty) for step in steps] == [
        ("right", {"cell": 2}, 0, 0),
        ("right", {"cell": 3}, 0, 0),
        ("right", {"cell": 4}, 1, 0),
    ]
    assert steps[0].value == pytest.approx(agent.value(2))
    assert agent.imagine(1, mask=[True, False])[0].obs == {"cell": 0}
    assert jax.tree.all(jax.tree.map(np.array_equal, before, agent.state))


@pytest.mark.slow
def test_imagine_without_model_raises_value_error():
    agent = verve.Agent({"room": verve.Discrete(8)}, ["stay", "go"], architecture="rl")
    with pytest.raises(ValueError, match="no model"):
        agent.imagine(0)


def test_circular_values_are_decoded_to_sensor_units():
    heading, hour = (
        verve.Continuous(-180, 180, circular=True),
        verve.Continuous(0, 24, circular=True),
    )
    encoder, sensor_values = (
        ObservationEncoder((heading, verve.Continuous(), hour)),
        np.float32([-100, 7, 23]),
    )
    np.testing.assert_allclose(
        encoder.decode_observation(encoder.encode_observation(sensor_values)),
        sensor_values,
        rtol=1e-5,
    )

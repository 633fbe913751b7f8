"""Short learning runs on a paddle game with one continuous sensor."""

import numpy as np
import pytest

import verve_py as verve

pytestmark = pytest.mark.slow


def count_catches(agent, frame_count, rng, perturb=float):
    """Return the number of catches in the last 500 frames. An optimal policy makes about 50."""
    gap, catches = rng.uniform(-10, 10), []
    for _ in range(frame_count):
        caught, lost = abs(gap) < 1, abs(gap) > 12
        action = agent.update(perturb(gap), perturb(caught), terminated=caught, truncated=lost)
        gap = rng.uniform(-10, 10) if caught or lost else gap + action - 0.5
        catches.append(caught)
    return sum(catches[-500:])


@pytest.mark.parametrize("seed", range(4))
def test_fixed_steps_from_random_starts_are_not_treated_as_tabular(seed):
    agent = verve.Agent(verve.Continuous(), 2, seed=seed)
    assert count_catches(agent, 1500, np.random.default_rng(seed)) > 30
    # Only the terminal step is rewarded, so no value exceeds that reward of 1.
    assert max(agent.value(gap) for gap in np.linspace(-10, 10, 41)) < 1.05


@pytest.mark.parametrize("seed", range(3))
def test_learns_after_outliers_in_observations_and_rewards(seed):
    agent, rng = verve.Agent(verve.Continuous(), 2, seed=seed), np.random.default_rng(seed)
    agent.update(1e30, truncated=True)
    count_catches(agent, 1500, rng, lambda x: rng.choice([x, 1e30, -1e30], p=[0.98, 0.01, 0.01]))
    catch_count = count_catches(agent, 1500, rng)
    assert agent.value(3) == pytest.approx(0.99**4, abs=0.15)  # Five steps to a reward of 1.
    assert catch_count > 30

"""The update rate under overrides: low for a trained agent, and full where they are usual."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.agent.test_overrides import get_opposite, play_overridden
from tests.reliability.kinds import Game, create_agent
from verve_py.agent.override_statistics import init_override_statistics, record_step


def compute_update_fractions(flags, environment_count=1):
    def add_step(statistics, step):
        new = record_step(
            statistics, step[0], step_count=step[1], environment_count=environment_count
        )
        return new, new.update_fraction

    steps = np.asarray(flags, bool), jnp.arange(len(flags))
    return np.asarray(jax.lax.scan(add_step, init_override_statistics(), steps)[1])


def sample_flags(rate, count):
    return np.random.default_rng(0).random(count) < rate


@pytest.mark.parametrize("rate", [0, 1])
def test_every_update_runs_if_no_step_or_every_step_is_overridden(rate):
    assert (compute_update_fractions(sample_flags(rate, 3000)) == 1).all()


@pytest.mark.parametrize("rate", [0.02, 0.1, 0.3, 0.6])
def test_steady_overrides_keep_the_update_rate(rate):
    assert compute_update_fractions(sample_flags(rate, 10_000)).mean() > 0.9


@pytest.mark.parametrize("rate", [0.5, 1])
def test_updates_pause_during_unusual_overrides_and_resume_with_own_play(rate):
    flags = np.concatenate([np.zeros(20_000), sample_flags(rate, 3000), np.zeros(1000)])
    fractions = compute_update_fractions(flags)
    assert fractions[20_000:23_000].sum() < 30
    assert (fractions[23_200:] == 1).all()


def test_updates_resume_if_overrides_become_permanent():
    assert compute_update_fractions(np.arange(60_000) >= 20_000)[-1] > 0.9


def test_slot_order_of_a_large_crowd_does_not_matter():
    flags = np.tile(np.arange(500) >= 450, 100)  # The last tenth of the slots are overridden.
    assert (compute_update_fractions(flags, environment_count=500)[5000:] == 1).all()


@pytest.mark.slow
@pytest.mark.parametrize("demonstration", [False, True])
def test_trained_agent_stores_overridden_steps_and_trains_at_once_only_on_demonstrations(
    demonstration,
):
    agent = create_agent("curious")
    game = Game(agent)
    game.run_steps(agent, 1500)
    before, accuracy = agent.state.learner.approximator, game.measure_accuracy(agent)
    play_overridden(agent, 300, get_opposite, demonstration=demonstration)
    after = agent.state.learner.approximator
    assert after.replay.size - before.replay.size >= 200
    update_count = after.update_count - before.update_count
    if demonstration:
        assert update_count >= 300
    else:
        assert update_count < 30
        assert game.measure_accuracy(agent) >= accuracy > 0.9

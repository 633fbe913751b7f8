"""Each task's dynamics and stated optimum, against dynamic programming and ODE solutions."""

import math

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import verve_tasks
from verve_py import catalog
from verve_py.core import chance
from verve_tasks.cart_pole import CartPoleState
from verve_tasks.pendulum import PendulumState

pytestmark = pytest.mark.unoptimized

KEY = np.uint32(0)


def make_keys(count):
    return jax.jit(lambda: chance.fold(chance.create_key(0), jnp.arange(count)))()


def run_step(task, state, action):
    step = jax.jit(type(task).step, static_argnums=0)
    return step(task, KEY, jax.tree.map(np.asarray, state), np.float32([action]))


def compute_optimal_scores(task):
    """Return the optimal score from each cell, by backward induction over `task.step`."""
    shape = task.board.goals.shape
    cue, y, x = np.indices(shape)
    states, current = jax.jit(jax.vmap(task.move_to))(x.ravel(), y.ravel(), cue.ravel())
    step_all_states = jax.vmap(task.step, (None, 0, None))
    actions = np.arange(len(task.actions), dtype=np.float32)[:, None]
    next_states, time_steps = jax.jit(jax.vmap(step_all_states, (None, None, 0)))(
        KEY, states, actions
    )
    successors = np.ravel_multi_index((next_states.cue, next_states.y, next_states.x), shape)
    sign, rewards = (-1, -1) if task.measure == "steps" else (1, np.asarray(time_steps.reward))
    values = np.zeros(x.size)
    for _ in range(min(task.time_limit, 200)):
        values = np.where(current.terminated, 0, (rewards + values[successors]).max(axis=0))
    return sign * values.reshape(shape)


@pytest.mark.parametrize("name", [name for name in catalog.names() if "hot-plate" in name])
@pytest.mark.slow
def test_hot_plate_starts_uniformly_and_optimum_matches_backward_induction(name):
    task = catalog.make(name)
    scores = compute_optimal_scores(task)
    assert scores.mean() == pytest.approx(task.optimum)
    states, time_steps = jax.jit(jax.vmap(task.reset))(make_keys(200 * scores.size))
    cells = np.ravel_multi_index((states.cue, states.y, states.x), scores.shape)
    np.testing.assert_allclose(np.bincount(cells, minlength=scores.size), 200, atol=70)
    np.testing.assert_array_equal(time_steps.terminated, scores.flat[cells] == 0)


@pytest.mark.parametrize(
    ("name", "expected"), [("maze-1", 22), ("maze-2", 25), ("curiosity", 87.2)]
)
@pytest.mark.slow
def test_fixed_start_optimum_matches_backward_induction(name, expected):
    task = catalog.make(name)
    assert task.reset(KEY)[1].observation.tolist() == [1, 1]
    assert compute_optimal_scores(task)[0, 1, 1] == pytest.approx(expected) == task.optimum


def test_continuous_sensors_span_minus_one_to_one_and_cue_stays_discrete():
    _, time_step = verve_tasks.SignaledHotPlate2D(continuous=True).move_to(19, 5, 1)
    np.testing.assert_allclose(time_step.observation, [1, -1 + 10 / 19, 1], rtol=1e-6)
    assert (time_step.reward, time_step.terminated) == (1, True)


def test_pendulum_matches_ode_solver():
    def compute_derivative(
        _, state
    ):  # A 1 kg, 1 m rod has inertia 1/3 and a weight torque of 4.905 sin(a).
        return state[1], 3 * (4.905 * math.sin(state[0]) + 2) - 0.15 * state[1]

    angle, velocity = solve_ivp(compute_derivative, (0, 0.1), [3.0, 4.0], rtol=1e-9).y[:, -1]
    _, time_step = run_step(verve_tasks.Pendulum(), PendulumState(*np.float32([3, 4, 0])), 0)
    np.testing.assert_allclose(time_step.observation, [angle - math.tau, velocity], atol=0.03)
    assert time_step.reward == -1


def test_pendulum_requires_swing_up_and_can_be_balanced():
    task = verve_tasks.Pendulum()

    def collect_rewards(policy):
        state, step_rewards = PendulumState(*np.float32([math.pi, 0, 0])), []
        for _ in range(task.time_limit):
            state, time_step = run_step(
                task, state, policy(float(state.angle), float(state.velocity))
            )
            step_rewards.append(time_step.reward)
        return np.array(step_rewards)

    def select_swing_up_action(angle, velocity):
        missing_energy = 4.905 * (1 - math.cos(angle)) - velocity**2 / 6
        torque = -(4 * angle + velocity) if abs(angle) < 0.5 else missing_energy * velocity
        return 0 if torque >= 0 else 2

    assert collect_rewards(lambda angle, velocity: 0).max() == -1
    assert task.succeeded(collect_rewards(select_swing_up_action), False)
    assert not task.succeeded(np.resize(np.float32([1] * 50 + [-1]), 200), False)


def test_cart_pole_matches_gymnasium():
    reference = gymnasium.make("CartPole-v1").unwrapped  # The same masses, length and force.
    reference.reset(seed=0)
    reference.tau, reference.gravity, reference.kinematics_integrator = 0.01, 9.81, "semi-implicit"
    reference.state = start = np.float32([0.3, -0.4, 0.1, 0.5])
    for _ in range(5):
        drag = 0.01 * 0.15 * reference.state * [0, 1, 0, 1]
        reference.step(1)
        reference.state -= drag
    _, time_step = run_step(verve_tasks.CartPole(), CartPoleState(*start), 0)
    np.testing.assert_allclose(time_step.observation, reference.state, atol=2e-4)
    assert (time_step.reward, time_step.terminated) == (1, False)


def test_cart_pole_failure_between_decisions_terminates():
    # The force would bring it back within 12 degrees before the next decision.
    _, time_step = run_step(
        verve_tasks.CartPole(), CartPoleState(*np.float32([0, 0, math.radians(11.95), 0.25])), 0
    )
    assert (time_step.reward, time_step.terminated) == (-1, True)


@pytest.mark.slow
def test_bandit_reward_has_arm_mean_and_unit_variance():
    task = verve_tasks.Bandit(casino=5)
    state, _ = task.reset(KEY)
    arm_means = np.asarray(jax.jit(lambda: task.arm_means)())
    step_all_keys = jax.jit(jax.vmap(task.step, (0, None, None)))
    _, time_steps = step_all_keys(make_keys(10_000), state, np.float32([arm_means.argmax()]))
    assert np.asarray(time_steps.reward).mean() == pytest.approx(task.optimum, abs=0.04)
    assert np.asarray(time_steps.reward).std() == pytest.approx(1, abs=0.04)
    assert time_steps.terminated.all()
    assert task.optimum != verve_tasks.Bandit().optimum


def test_sequence_curriculum_starts_at_last_link_and_wrong_key_terminates():
    task = verve_tasks.Sequence()
    initial_links = [
        task.reset_episode(KEY, jnp.int32(episode))[0] for episode in (0, 99, 100, 699, 900)
    ]
    assert initial_links == [6, 6, 5, 0, 0]
    outcomes = [run_step(task, np.int32(link), key) for link, key in [(2, 2), (2, 3), (6, 6)]]
    assert [(link, time_step.reward, time_step.terminated) for link, time_step in outcomes] == [
        (3, 0, False),
        (8, 0, True),
        (7, 1, True),
    ]

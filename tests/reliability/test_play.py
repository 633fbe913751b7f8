"""The contract of `update`, for every kind of agent."""

import contextlib
import copy
import dataclasses
import functools
import math
import random
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import (
    KINDS,
    SIDES,
    Game,
    create_agent,
    get_first_head,
    get_state_bytes,
    parametrize_kinds,
    unwrap_crowd,
)

pytestmark = pytest.mark.slow


def test_kinds_cover_every_agent_class_and_architecture():
    agents = [unwrap_crowd(create_agent(kind)) for kind in KINDS]
    assert {agent.kind for agent in agents} == set(verve.KINDS)
    architectures = {agent.settings.architecture for agent in agents if agent.kind == "agent"}
    assert architectures == {"curious_model_rl", "model_rl", "rl"}


@parametrize_kinds
def test_interleaved_agents_match_separate_runs(kind):
    agents = [create_agent(kind, seed) for seed in (1, 2)]
    games = [Game(agent) for agent in agents]
    rng, histories = random.Random(0), [[], []]
    for index in rng.choices([0, 1], k=40):
        histories[index] += games[index].run_steps(agents[index], rng.randint(1, 5))
    for seed, agent, actions in zip((1, 2), agents, histories, strict=True):
        reference = create_agent(kind, seed)
        assert Game(reference).run_steps(reference, len(actions)) == actions
        assert get_state_bytes(reference) == get_state_bytes(agent)


@contextlib.contextmanager
def record_jax_python_calls():
    """Yield the names of JAX's Python functions that run, as tracing or slow dispatch would."""
    jax_directory, names = str(Path(jax.__file__).parent), []

    def record_call(frame, event, _):
        code = frame.f_code
        is_in_jax = code.co_filename.startswith(jax_directory)
        if event == "call" and is_in_jax and "gc_" not in code.co_name:
            names.append(code.co_name)

    sys.setprofile(record_call)
    try:
        yield names
    finally:
        sys.setprofile(None)


def record_dispatches(agent):
    """Patch `agent`, and return a list of its compiled calls, except those that a worker may make.

    A step that was preselected is one of those.
    """
    calls, compiled_type = [], type(jax.jit(abs))

    def record_call(function, *arguments):
        if not getattr(runner, "_pending_inputs", None):
            calls.append(function)
        return function(*arguments)

    def wrap_functions(original):
        wrapped = copy.copy(original)  # Other agents share the original.
        for name, value in vars(original).items():
            if isinstance(value, compiled_type) and not name.startswith("learn"):
                vars(wrapped)[name] = functools.partial(record_call, value)
        return wrapped

    runner = unwrap_crowd(agent)._runner
    runner.finish_work()
    runner._functions, runner._step = wrap_functions(runner._functions), None
    if agent._runner is not runner:
        agent._runner.program = wrap_functions(agent._runner.program)
    return calls


@parametrize_kinds
def test_update_is_one_compiled_call_for_all_argument_types(kind, tmp_path):
    used = create_agent(kind)  # Loads the functions.
    Game(used).run_steps(used, 2)
    used.learning = False
    Game(used).step(used)
    used.act(Game(used).generate_observation(0)[1])
    fresh, modified = create_agent(kind), create_agent(kind)
    fresh.save(tmp_path / "agent.xml")
    unwrapped = unwrap_crowd(modified)
    hyperparameter = unwrapped.settings.rates()._fields[0]
    unwrapped.settings = dataclasses.replace(unwrapped.settings, **{hyperparameter: 0.5})
    unwrapped.state = unwrapped.state
    # A repeated observation would take the main agent a second call.
    obs, other_obs = (Game(fresh).generate_observation(index)[1] for index in (100, 101))
    argument_sets = [
        *({"reward": reward} for reward in (1, 1.0, np.float32(1), np.int64(1), True)),
        {"obs": np.array(obs, np.float32)},
        {"obs": np.array(other_obs, np.float64)},
        {"obs": np.array(obs).tolist(), "dt": 1, "mask": [1] * unwrapped.layout.mask_size},
        {"terminated": np.True_},
        {"truncated": True},
    ]
    for agent in (fresh, modified, verve.load(tmp_path / "agent.xml"), copy.deepcopy(fresh)):
        game, dispatches = Game(agent), record_dispatches(agent)
        with record_jax_python_calls() as python_calls:
            for overrides in argument_sets:
                game.step(agent, **overrides)
            agent.learning = False
            game.step(agent)
            agent.act(obs)
        assert python_calls == []
        assert len(dispatches) == len(argument_sets) + 2


@parametrize_kinds
def test_non_finite_input_raises_with_its_name_and_leaves_state_unchanged(kind):
    agent = create_agent(kind)
    game, sensor_names = Game(agent), list(unwrap_crowd(agent).sensors)
    game.run_steps(agent, 4)
    expected_state, (_, obs) = get_state_bytes(agent), game.generate_observation(0)
    for value in (math.nan, math.inf, -math.inf):
        with pytest.raises(ValueError, match="reward must be a finite number"):
            game.step(agent, reward=value)
        for index in range(0, len(sensor_names), 1 + len(sensor_names) // 5):
            invalid_obs = np.array(obs, float)
            invalid_obs.flat[index] = value
            with pytest.raises(ValueError, match=f"must be .*{value}") as error:
                game.step(agent, obs=invalid_obs)
            assert repr(sensor_names[index]) in str(error.value)
    assert get_state_bytes(agent) == expected_state


@parametrize_kinds
def test_masked_action_is_never_selected_despite_huge_reward(kind):
    agent, rng = create_agent(kind), random.Random(0)
    game, mask_size = Game(agent, reward=1e30), unwrap_crowd(agent).layout.mask_size
    game.run_steps(agent, 60)
    for _ in range(60):
        side, obs = game.generate_observation(rng.randrange(100))
        mask = [index != SIDES.index(side) for index in range(mask_size)]
        actions = game.step(agent, obs=obs, mask=mask, dt=rng.choice([0, 0.01, 1]))
        assert side not in map(get_first_head, [*actions, agent.act(obs, mask=mask)])
    with pytest.raises(ValueError, match="mask leaves no legal option"):
        game.step(agent, mask=[False] * mask_size, terminated=False)


MODEL_OVERFITS = pytest.mark.xfail(
    reason="After 150 steps, the model overfits random terminations."
)


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param("curious", marks=MODEL_OVERFITS),
        "rainbow",
        "rl",
        "crowd-table",
        "q-learning",
        "sarsa",
    ],
)
def test_learns_at_any_reward_scale_without_curiosity(kind):
    settings = {"curiosity": 0} if kind in ("curious", "rainbow") else {}
    for reward in (0.001, 1, 1000):
        agent = create_agent(kind, **settings)
        game = Game(agent, reward=reward)
        game.run_steps(agent, 150 if settings else 400)
        assert game.measure_accuracy(agent) > 0.9, reward


@pytest.mark.parametrize("kind", ["curious", "rl", "crowd-table", "revising"])
def test_value_is_correct_with_jittered_zero_and_stalled_dt(kind):
    agent, rng = create_agent(kind, horizon=1.0), random.Random(0)
    game = Game(agent)
    _, obs = game.generate_observation(0)
    for frame in range(1500):
        dt = 5.0 if frame == 700 else rng.choice([0, 1 / 144, 1 / 60, 1 / 30])
        game.step(agent, obs=obs, reward=dt, dt=dt, terminated=False)
    # A reward of 1 per second, discounted by exp(-t), integrates to 1.
    assert agent.value(obs) == pytest.approx(1, rel=0.06)


def test_model_based_crowd_learns_with_randomly_active_slots():
    crowd, rng = create_agent("crowd"), np.random.default_rng(0)
    game, rewards = Game(crowd), np.zeros(crowd.size)
    for frame in range(200):
        step_indices = range(crowd.size * frame, crowd.size * (frame + 1))
        sides, observations = zip(*map(game.generate_observation, step_indices), strict=True)
        active, terminated = rng.random((2, crowd.size)) < [[rng.random()], [0.3]]
        actions = crowd.update(
            np.array(observations), rewards, terminated=terminated, active=active
        )
        rewards = actions == sides
    assert game.measure_accuracy(crowd) > 0.9
    assert 1 < crowd.value(observations[0]) < 5  # The optimum is 1 per step, for 1 / 0.3 steps.


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "rainbow"])
def test_update_runs_on_calling_thread(kind, monkeypatch):
    monkeypatch.setenv("VERVE_WORKER_THREADS", "0")
    agent = create_agent(kind)
    game = Game(agent)

    def measure_thread_cpu_fraction():
        thread_start, process_start = time.thread_time(), time.process_time()
        game.run_steps(agent, 100)
        return (time.thread_time() - thread_start) / (time.process_time() - process_start)

    # Retry, since a thread that an earlier test started may still be running.
    assert any(measure_thread_cpu_fraction() > 0.95 for _ in range(30))

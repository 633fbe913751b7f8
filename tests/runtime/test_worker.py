"""Learning on a worker thread changes no result, and is safe in any use of an agent."""

import contextlib
import copy
import dataclasses
import gc
import os
import pickle
import random
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import verve_py as verve
from tests.reliability.kinds import Game, create_agent, get_state_bytes, unwrap_crowd
from tests.reliability.test_copies import run_with_interrupt, trace_bytecodes
from tests.runtime.split_toy import SplitAgent, UnsplitAgent
from tests.runtime.test_program import run_script
from verve_py.runtime import split_runner, workers

pytestmark = pytest.mark.slow
TIMEOUT = 60


@pytest.fixture(autouse=True)
def always_use_worker(monkeypatch):
    monkeypatch.delenv("VERVE_WORKER_THREADS", raising=False)
    monkeypatch.setattr(split_runner, "MIN_GAP_SECONDS", 0)


def create_toy(agent_class=SplitAgent, seed=0):
    agent = agent_class(verve.Continuous(), 3, seed=seed)
    agent.wait_until_ready()
    return agent


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def intercept_learning(agent, callback):
    """Call `callback` before each learning call of `agent`, on the thread that makes it."""
    runner = unwrap_crowd(agent)._runner
    learn = runner._functions.learn_0
    runner._functions = copy.copy(runner._functions)  # Other agents share the original.
    runner._functions.learn_0 = lambda *arguments: (callback(), learn(*arguments))[1]


def is_on_worker():
    return threading.current_thread().name == "verve-worker"


@contextlib.contextmanager
def block_worker(agent):
    """Update `agent`, and keep its worker inside the learning call. Yield the releasing event."""
    started, released = threading.Event(), threading.Event()
    intercept_learning(agent, lambda: (started.set(), released.wait(TIMEOUT)))
    agent.update(1.0, 2.0)
    assert started.wait(TIMEOUT)
    try:
        yield released
    finally:
        released.set()


def make_random_calls(agent, seed, call_count=200):
    rng = random.Random(seed)

    def change_step_size():
        agent.settings = dataclasses.replace(agent.settings, step_size=rng.random())

    calls = [
        *[lambda: agent.update(rng.random(), rng.random())] * 4,
        lambda: agent.override_action(rng.randrange(3)),
        lambda: agent.stats,
        lambda: agent.value(0.5),
        lambda: setattr(agent, "learning", rng.random() < 0.8),
        lambda: time.sleep(2e-4),
        change_step_size,
    ]
    return [rng.choice(calls)() for _ in range(call_count)], get_state_bytes(agent)


@pytest.mark.parametrize("thread_count", ["0", "1"])
def test_random_calls_match_the_unsplit_step(thread_count, monkeypatch):
    monkeypatch.setenv("VERVE_WORKER_THREADS", thread_count)
    for seed in range(5):
        expected = make_random_calls(create_toy(UnsplitAgent), seed)
        assert make_random_calls(create_toy(), seed) == expected


@pytest.mark.parametrize("kind", ["curious", "crowd"])
def test_real_agent_is_identical_with_and_without_worker(kind, monkeypatch):
    def run_game(*, uses_worker):
        monkeypatch.setenv("VERVE_WORKER_THREADS", str(int(uses_worker)))
        agent, on_worker, history = create_agent(kind), [], []
        game = Game(agent)
        game.run_steps(agent, 2)
        intercept_learning(agent, lambda: on_worker.append(is_on_worker()))
        for _ in range(40):
            history.append((game.step(agent), agent.stats))
            agent.override_action(["left"] * 16 if kind == "crowd" else "left")
            time.sleep(0.002)
        assert any(on_worker) == uses_worker
        assert agent.stats == tuple(unwrap_crowd(agent).state.stats)  # Learning left them alone.
        return history, get_state_bytes(agent)

    assert run_game(uses_worker=True) == run_game(uses_worker=False)


@pytest.mark.parametrize("kind", ["curious", "model-heads", "rl"])
def test_preselected_actions_equal_those_of_the_whole_step(kind):
    agent, pending_counts = create_agent(kind), []
    agent.wait_until_ready()
    expected = copy.deepcopy(agent)
    expected._runner._read_preselection = lambda _: (0,)  # As if no preselection were valid.
    agent._runner._has_workers = False
    run_work = agent._runner._run_pending_work
    agent._runner._run_pending_work = lambda: (
        pending_counts.append(len(agent._runner._pending_inputs)),
        run_work(),
    )
    rng = np.random.default_rng(0)
    game, expected_game = Game(agent), Game(expected)
    for _ in range(80):
        expected.state = agent.state  # Rounding must not accumulate.
        options = {"dt": rng.uniform(0.01, 0.08)}
        actions = game.step(agent, **options), expected_game.step(expected, **options)
        actual_values, expected_values = map(jax.tree.leaves, actions)
        assert actual_values == pytest.approx(expected_values, abs=1e-3)
    assert sum(pending_counts) > 70


def test_stats_run_a_preselected_step_but_leave_its_learning(monkeypatch):
    monkeypatch.setattr(workers, "submit_job", lambda job: None)
    agent, calls = create_toy(), []
    intercept_learning(agent, lambda: calls.append("learn"))
    agent.update(1.0, 2.0)
    assert agent._runner._pending_inputs
    agent.learning = False  # The pending step keeps its own inputs.
    assert (agent.stats.step_count, agent.stats.reward_sum, calls) == (1, 1.0, [])
    assert agent.state.table[0] == 3


def test_stats_and_override_return_while_the_worker_learns_but_value_waits():
    agent, expected = create_toy(), create_toy(UnsplitAgent)
    expected.update(1.0, 2.0)
    expected.override_action(2)
    with ThreadPoolExecutor(1) as pool, block_worker(agent) as released:
        pool.submit(agent.override_action, 2).result(TIMEOUT / 2)
        assert pool.submit(lambda: agent.stats).result(TIMEOUT / 2) == expected.stats
        value = pool.submit(agent.value, 0.0)
        with pytest.raises(TimeoutError):
            value.result(0.05)
        released.set()
        assert value.result() == expected.value(0.0)
    assert get_state_bytes(agent) == get_state_bytes(expected)


def test_tight_loop_learns_on_the_calling_thread_until_a_pause(monkeypatch):
    agent, jobs = create_toy(), []
    monkeypatch.setattr(workers, "submit_job", jobs.append)
    monkeypatch.setattr(split_runner, "MIN_GAP_SECONDS", TIMEOUT)
    for _ in range(20):
        agent.update(0.0)
    assert len(jobs) == split_runner.MAX_SHORT_GAPS
    monkeypatch.setattr(split_runner, "MIN_GAP_SECONDS", 0)
    agent.update(0.0)
    assert len(jobs) == split_runner.MAX_SHORT_GAPS + 1


@pytest.mark.parametrize("method", ["deepcopy", "pickle", "save"])
def test_copy_includes_the_learning_in_progress(method, tmp_path):
    agent, expected, path = create_toy(), create_toy(UnsplitAgent), tmp_path / "agent.xml"
    expected.update(1.0, 2.0)
    copy_agent = {
        "deepcopy": lambda: copy.deepcopy(agent),
        "pickle": lambda: pickle.loads(pickle.dumps(agent)),
        "save": lambda: agent.save(path) or SplitAgent.load(path),
    }[method]
    with block_worker(agent) as released:
        threading.Timer(0.05, released.set).start()
        assert get_state_bytes(copy_agent()) == get_state_bytes(expected)


def test_assigned_state_replaces_pending_learning_and_overrides(monkeypatch):
    monkeypatch.setattr(workers, "submit_job", lambda job: None)
    agent, other = create_toy(), create_toy(seed=1)
    agent.update(1.0, 2.0)
    agent.override_action(2)
    agent.state = other.state
    assert get_state_bytes(agent) == get_state_bytes(other)


def test_worker_error_is_raised_once_by_the_next_call_and_loses_nothing():
    def fail_on_worker():
        if is_on_worker():
            failed.set()
            raise MemoryError("in the worker")

    agent, expected, failed = create_toy(), create_toy(UnsplitAgent), threading.Event()
    intercept_learning(agent, fail_on_worker)
    agent.update(1.0, 2.0)
    expected.update(1.0, 2.0)
    assert failed.wait(TIMEOUT)
    with pytest.raises(MemoryError, match="in the worker"):
        agent.update(3.0)
    assert get_state_bytes(agent) == get_state_bytes(expected)
    with block_worker(create_toy()):  # The worker has survived.
        pass


def test_agent_discarded_during_learning_is_collected():
    agent = create_toy()
    runner = weakref.ref(agent._runner)
    with block_worker(agent):
        del agent
    wait_until(lambda: (gc.collect(), runner() is None)[1])


def test_many_agents_on_several_threads_share_few_workers():
    def run_agents(agent_class, first_seed):
        agents = [create_toy(agent_class, seed) for seed in range(first_seed, first_seed + 25)]
        actions = [agent.update(frame, 1.0) for frame in range(10) for agent in agents]
        return actions, list(map(get_state_bytes, agents))

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run_agents, [SplitAgent] * 4, range(4)))
    assert results == [run_agents(UnsplitAgent, seed) for seed in range(4)]
    names = [thread.name for thread in threading.enumerate()]
    assert 1 <= names.count("verve-worker") <= workers.MAX_DEFAULT_THREADS


def test_interrupt_at_any_bytecode_neither_loses_nor_repeats_learning():
    agent, locations = create_toy(), []
    agent.settings = dataclasses.replace(agent.settings, step_size=1)
    package_directory = str(Path(verve.__file__).parent)

    def run_step():
        agent.update(0.0, 1.0)
        agent.override_action(0)

    run_step()
    trace_bytecodes(
        run_step, lambda code: code.co_filename.startswith(package_directory), locations.append
    )
    assert sum(run_with_interrupt(run_step, each) for each in dict.fromkeys(locations)) > 200
    assert agent.state.table[0] == agent.stats.step_count  # Each step's learning adds 1.


def test_invalid_thread_count_raises(monkeypatch):
    monkeypatch.setenv("VERVE_WORKER_THREADS", "-1")
    with pytest.raises(ValueError, match=r"VERVE_WORKER_THREADS .* got '-1'"):
        create_toy()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_and_exit_during_learning():
    script = """
        import atexit, os, sys, threading, time
        atexit.register(lambda: print(agent.state.table[0]))  # Runs after the workers have stopped.
        from tests.runtime.split_toy import SplitAgent
        import verve_py
        agent, started = SplitAgent(verve_py.Continuous(), 3), threading.Event()
        functions = agent._runner.program.functions
        learn = functions.learn_0
        def learn_slowly(*arguments):
            started.set()
            time.sleep(1)
            return learn(*arguments)
        functions.learn_0 = learn_slowly
        agent.update(1.0, 2.0)
        started.wait()
        if os.fork() == 0:
            try:
                agent.update(0.0)
            except RuntimeError as error:
                print("forked" in str(error), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_script(script).split() == ["True", "3.0"]

"""Every kind of agent can be saved, copied, shared between threads and interrupted."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import verve_py as verve
from tests.reliability.kinds import (
    Game,
    create_agent,
    get_state_bytes,
    parametrize_kinds,
    unwrap_crowd,
)

pytestmark = pytest.mark.slow


def create_mid_episode_agent(kind):
    agent = create_agent(kind)
    game = Game(agent)
    game.run_steps(agent, 55)
    return agent, game


def save_to_bytes(agent, path):
    agent.save(path)
    return path.read_bytes()


@parametrize_kinds
def test_repeated_save_and_load_matches_uninterrupted_agent(kind, tmp_path):
    original, game = create_mid_episode_agent(kind)
    reloaded, reloaded_game, path = original, copy.copy(game), tmp_path / "agent.xml"
    for _ in range(3):  # Once at each step of an episode.
        content = save_to_bytes(reloaded, path)
        reloaded = verve.load(path)
        assert type(reloaded) is type(original)
        assert save_to_bytes(reloaded, path) == content
        assert reloaded_game.run_steps(reloaded, 10) == game.run_steps(original, 10)
    assert save_to_bytes(reloaded, path) == save_to_bytes(original, path)


@parametrize_kinds
def test_deepcopy_and_pickle_give_identical_independent_agents(kind):
    agent, game = create_mid_episode_agent(kind)
    clones = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    expected_actions = copy.copy(game).run_steps(agent, 10)
    for clone in clones:
        assert copy.copy(game).run_steps(clone, 10) == expected_actions
        assert get_state_bytes(clone) == get_state_bytes(agent)


@pytest.fixture
def thread_pool():
    """A pool whose threads are switched often, to expose races."""
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with ThreadPoolExecutor(3) as pool:
        yield pool
    sys.setswitchinterval(previous_interval)


@parametrize_kinds
def test_agents_on_concurrent_threads_match_sequential_runs(kind, thread_pool):
    def run_agent(seed):
        agent = create_agent(kind, seed)
        return Game(agent).run_steps(agent, 55), get_state_bytes(agent)

    assert list(thread_pool.map(run_agent, [1, 2])) == [run_agent(1), run_agent(2)]


@parametrize_kinds
def test_concurrent_updates_and_saves_lose_no_update(kind, thread_pool, tmp_path):
    def repeat_update(agent):
        for _ in range(30):
            Game(agent).step(agent, reward=1.0)

    shared, sequential = create_agent(kind), create_agent(kind)
    futures = [thread_pool.submit(repeat_update, shared) for _ in range(2)]
    for _ in range(2):
        shared.act(Game(shared).generate_observation(1)[1])
        shared.save(tmp_path / "agent.xml")
    for future in futures:
        future.result()
        repeat_update(sequential)
    assert get_state_bytes(shared) == get_state_bytes(sequential)


def trace_bytecodes(function, should_trace, callback):
    """Run `function`, with `callback((code, offset))` before each bytecode of the selected code."""

    def handle_event(frame, event, _):
        if event == "opcode":
            callback((frame.f_code, frame.f_lasti))
        elif event == "call" and not should_trace(frame.f_code):
            return None
        frame.f_trace, frame.f_trace_opcodes = handle_event, True
        return handle_event

    previous_tracer = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 reads this when tracing starts.
    sys.settrace(handle_event)
    try:
        function()
    finally:
        sys.settrace(previous_tracer)


def run_with_interrupt(function, location):
    """Raise KeyboardInterrupt at the bytecode `location`. Return whether `function` reached it."""

    def raise_at_location(current_location):
        if current_location == location:
            raise KeyboardInterrupt

    try:
        trace_bytecodes(function, lambda code: code is location[0], raise_at_location)
    except KeyboardInterrupt:
        return True
    return False


# An interrupted generator is closed under the same tracer, which raises again.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("kind", ["curious", "rainbow", "crowd-table", "revising", "q-learning"])
def test_keyboard_interrupt_at_any_bytecode_of_update_leaves_agent_usable(kind, tmp_path):
    agent, game = create_mid_episode_agent(kind)
    package_directory, locations = str(Path(verve.__file__).parent), []
    mask = [True] * unwrap_crowd(agent).layout.mask_size

    def run_step():
        game.step(agent, dt=0.05, mask=mask, terminated=False)

    def is_in_package(code):
        return code.co_filename.startswith(package_directory)

    trace_bytecodes(run_step, is_in_package, locations.append)
    unique_locations = dict.fromkeys(locations)
    assert sum(run_with_interrupt(run_step, location) for location in unique_locations) > 200
    agent.save(tmp_path / "agent.xml")
    loaded = verve.load(tmp_path / "agent.xml")
    assert copy.copy(game).run_steps(loaded, 10) == game.run_steps(agent, 10)

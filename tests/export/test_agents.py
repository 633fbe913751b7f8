"""From the same state and input, a step in C equals the step in Python."""

import copy
import subprocess
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest

import verve_py as verve
from benchmarks import native
from benchmarks.harness import collect_episodes, generate_episodes
from benchmarks.native import STRICT_FLAGS, NativeAgent, StepComparator, compute_error
from tests.export.agents import disable_xla_optimizations, flatten_action
from verve_py import Discrete
from verve_py.export import to_c
from verve_py.spaces.tree import list_scalars

pytestmark = pytest.mark.slow

SANITIZER_FLAGS = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
TOLERANCE = 1e-3
PERTURBATION = 1e-6  # Relative: about 8 units in the last place of a float32.
MAX_PERTURBATION_COUNT = 64
MAX_NEAR_TIE_FRACTION = 0.03


class StepChecker(StepComparator):
    """Fails on any step where C differs from Python, except at a near tie.

    A near tie is a step whose Python result changes if its state is perturbed at rounding level.
    There, C's action must be one of Python's, and C's state within the range of Python's states.
    """

    def __init__(self, native_agent, agent, stride=1, convert_action=np.asarray):
        super().__init__(native_agent, agent, stride)
        self.convert_action, self.rng = convert_action, np.random.default_rng(0)
        self.compared_count = self.near_tie_count = 0

    def compare_step(self, previous_state, action, leaves, run_python_step):
        self.compared_count += 1
        python_action, minima = run_python_step(previous_state)
        maxima, has_action = minima, False
        for perturbation_count in range(MAX_PERTURBATION_COUNT):
            has_action |= np.allclose(action, self.convert_action(python_action), 0, TOLERANCE)
            nearest = map(np.clip, leaves, minima, maxima) if perturbation_count else minima
            errors = list(map(compute_error, leaves, nearest))
            if has_action and max(errors) < TOLERANCE:
                self.near_tie_count += perturbation_count > 0
                return
            perturbed_state = jax.tree.map(self.perturb_leaf, previous_state)
            python_action, python_leaves = run_python_step(perturbed_state)
            minima = list(map(np.minimum, minima, python_leaves))
            maxima = list(map(np.maximum, maxima, python_leaves))
        paths = [path for path, _ in jax.tree.leaves_with_path(previous_state)]
        pytest.fail(
            f"C differs from Python at step {self.compared_count}: action {action} against "
            f"{python_action}, error {max(errors):.3g} in "
            f"{jax.tree_util.keystr(paths[np.argmax(errors)])}."
        )

    def override_action(self, applied, *, demonstration):
        self._agent.state = self._state or self._read_native_state()
        for player in (self._native_agent, self._agent):
            player.override_action(applied, demonstration=demonstration)
        self._state = self._read_native_state()
        _, arrays = self._agent.__getstate__()
        assert max(map(compute_error, jax.tree.leaves(self._state), arrays.values())) < 1e-6

    def perturb_leaf(self, leaf):
        if leaf.dtype != np.float32:
            return leaf
        noise = self.rng.uniform(-PERTURBATION, PERTURBATION, leaf.shape)
        is_fractional = leaf != np.round(leaf)  # Floats also hold exact counts and indices.
        return np.asarray(leaf * (1 + noise * is_fractional), np.float32)

    def assert_step_count(self, min_count):
        assert self.compared_count >= min_count
        assert self.near_tie_count <= MAX_NEAR_TIE_FRACTION * self.compared_count


def build_checker(agent, directory, *command):
    library = native.build_library(to_c(agent), directory, command)
    return StepChecker(NativeAgent(library, agent), agent)


def sample_head(rng, head):
    if isinstance(head.spec, Discrete):
        return head.start + int(rng.integers(head.spec.size))
    return float(np.float32(rng.uniform(head.spec.low, head.spec.high)))


def run_random_steps(checker, agent, step_count):
    """Cover action masks, dt, episode ends, overrides, and rewards that depend on the action."""
    rng, reward, layout = np.random.default_rng(0), 0.0, agent.layout
    heads = list_scalars(agent.description.actions)
    for step in range(step_count):
        offsets = [
            rng.integers(min(spec.size, 4)) if isinstance(spec, Discrete) else rng.normal(0, 2)
            for spec in layout.sensors
        ]
        mask = np.zeros(0, bool)
        for size in (head.size for head in layout.heads if isinstance(head, Discrete)):
            mask = np.append(mask, (rng.random(size) < 0.7) | (np.arange(size) == step % size))
        action = checker.update(
            (agent.origin + offsets).astype(np.float32),
            reward,
            terminated=step % 23 == 22,
            truncated=step % 37 == 36,
            dt=rng.choice([0, 1 / 32, 1 / 16, 1 / 16]) if step % 200 > 100 else None,
            mask=mask if step % 3 and len(mask) else None,
        )
        if agent.learner.override and step >= step_count / 2 and step % 5 < 2:
            action = [sample_head(rng, head) for head in heads]
            checker.override_action(
                action, demonstration=agent.learner.can_imitate and step % 5 == 0
            )
        reward = float(np.float32(np.cos(offsets[0] + np.sum(action))))
    checker.assert_step_count(step_count)


def test_default_agent_matches_python_and_learns_cart_pole(default_npc, default_agent):
    checker = StepChecker(default_npc, copy.copy(default_agent), stride=8)
    episodes = collect_episodes(generate_episodes(gym.make("CartPole-v1"), checker, seed=0), 3000)
    checker.assert_step_count(350)
    assert max(episode.steps for episode in episodes) >= 300


def test_model_free_agent_matches_python(model_free_agent, model_free_library):
    agent = copy.copy(model_free_agent)
    npc = NativeAgent(model_free_library, agent)
    run_random_steps(StepChecker(npc, agent, convert_action=flatten_action), agent, 300)


def create_discrete_agent(kind):
    with disable_xla_optimizations():
        agent = getattr(verve, kind)([Discrete(5), Discrete(4)], 4, seed=2)
        agent.wait_until_ready()
    return agent


@pytest.mark.parametrize("kind", ["Agent", "QLearningAgent", "SarsaAgent", "RevisingAgent"])
def test_agent_with_discrete_sensors_matches_python(kind, find_program, tmp_path):
    agent = create_discrete_agent(kind)
    run_random_steps(build_checker(agent, tmp_path, find_program("clang"), "-O2"), agent, 300)


def test_checker_detects_one_wrong_step(find_program, tmp_path, monkeypatch):
    agent = create_discrete_agent("QLearningAgent")
    checker, update = build_checker(agent, tmp_path, find_program("clang")), NativeAgent.update

    def update_with_wrong_reward(npc, obs, reward, **keywords):
        return update(npc, obs, reward + 0.1 * (checker.compared_count == 50), **keywords)

    monkeypatch.setattr(NativeAgent, "update", update_with_wrong_reward)
    with pytest.raises(pytest.fail.Exception, match="at step 51"):
        run_random_steps(checker, agent, 300)


def assert_sanitizers_pass(sources, compiler, directory):
    paths = Path(__file__).with_name("host.c"), native.write_sources(sources, directory)
    flags = [*STRICT_FLAGS, *SANITIZER_FLAGS, "-I", directory]
    subprocess.run([compiler, *flags, *paths, "-lm", "-o", directory / "host"], check=True)
    result = subprocess.run(directory / "host", capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("kind", ["Agent", "RevisingAgent"])
def test_agent_with_discrete_sensors_passes_sanitizers(kind, find_program, tmp_path):
    assert_sanitizers_pass(to_c(create_discrete_agent(kind)), find_program("gcc"), tmp_path)

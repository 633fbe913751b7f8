"""Compares the exported C with the Python agent: `python -m benchmarks.export [PART...]`.

The parts are speed, products, acting, builds, agreement and learning. It needs gcc and clang. Times
are the minimum CPU time of interleaved runs, with BLAS and ONNX Runtime limited to one thread.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import ctypes
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import jax
import numpy as np

import verve_py as verve
from benchmarks import native
from benchmarks.harness import (
    FIRST_SEED,
    collect_episodes,
    create_agent_for_env,
    generate_episodes,
    make_return_criterion,
    measure_update_times,
    print_header,
    print_row,
)
from benchmarks.native import NativeAgent, StepComparator
from benchmarks.perturbed import NoiseSensors
from benchmarks.tabular.timing import time_interleaved
from verve_py.agent.actor_critic import get_layout
from verve_py.export import Sources, restore, to_c
from verve_py.export.compiler.translation_unit import TranslationUnit, trace_function
from verve_py.studies import median_reached
from verve_py.tabular.compilation import allocate_zeros
from verve_py.xla import aot, cpu
from verve_py.xla.kernels import keep_in_kernel, tiled_matmul

BUILD_COMMANDS = ("gcc -O2", "clang -O2", "gcc -O2 -DVERVE_ONE_WIDTH")
ROUND_COUNT = 8
PRODUCT_SHAPES = [(32, 128, 128), (96, 128, 128), (128, 96, 128), (96, 16, 128), (96, 128, 8)]
PRODUCT_REPEAT_COUNT = 50
SEEDS = range(FIRST_SEED, FIRST_SEED + 8)

# The loop is in C, since the overhead of a ctypes call exceeds the time of an act-only step.
REPLAY_SOURCE = """
#include "npc.h"
int npc_replay(void *state, const float *obs, const int *ends, int frame_count) {
    float action[NPC_ACTIONS];
    int error = 0;
    for (int frame = 0; frame < frame_count && !error; frame++)
        error = npc_update(state, obs + frame * NPC_SENSORS, 1, ends[frame], action);
    return error;
}
"""


class Recording:
    """Frames of random play on CartPole with 16 sensors, to replay without the environment."""

    def __init__(self, frame_count: int) -> None:
        self.env, rng = NoiseSensors(gym.make("CartPole-v1"), 12), np.random.default_rng(FIRST_SEED)
        frames = [(self.env.reset(seed=FIRST_SEED)[0], False)]
        while len(frames) < frame_count or not frames[-1][1]:
            if frames[-1][1]:
                frames.append((self.env.reset()[0], False))
            obs, _, terminated, _, _ = self.env.step(int(rng.integers(2)))
            frames.append((obs, terminated))
        self.frames = [(np.float32(obs), terminated) for obs, terminated in frames]

    def replay_in_python(self, agent: verve.Agent) -> None:
        for obs, terminated in self.frames:
            agent.update(obs, 1.0, terminated=terminated)

    def build_native_replay(
        self, sources: Sources, agent: verve.Agent, command: str
    ) -> Callable[[], None]:
        with tempfile.TemporaryDirectory() as directory:
            (path := Path(directory, "replay.c")).write_text(REPLAY_SOURCE)
            library = native.build_library(sources, Path(directory), [*command.split(), str(path)])
        library.npc_replay.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int]
        npc, (observations, ends) = NativeAgent(library, agent), zip(*self.frames, strict=True)
        arguments = np.array(observations), np.array(ends, np.int32), len(ends)

        def replay_in_c() -> None:
            if error := npc.call_function("replay", *arguments):
                raise ValueError(library.npc_error_text(error).decode())

        return replay_in_c

    def train_agent(self, **settings: Any) -> verve.Agent:
        agent = create_agent_for_env(self.env, FIRST_SEED, **settings)
        measure_update_times(self.env, agent, 2_000)
        return agent


def export_library(agent: verve.Agent, command: str = BUILD_COMMANDS[0]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as directory:
        return native.build_library(to_c(agent), Path(directory), command.split())


def measure_speed() -> None:
    recording = Recording(100)
    print_header("Microseconds per frame", "Python", *(f"`{build}`" for build in BUILD_COMMANDS))
    for name, settings in [("Default", {}), ("`rl`", {"architecture": "rl"}), ("Act-only", {})]:
        agent = recording.train_agent(**settings)
        agent.learning = name != "Act-only"
        sources = to_c(agent, act_only=not agent.learning)
        functions = {"Python": partial(recording.replay_in_python, agent)} | {
            build: recording.build_native_replay(sources, agent, build) for build in BUILD_COMMANDS
        }
        python_time, *native_times = (
            1e6 * seconds / len(recording.frames)
            for seconds in time_interleaved(functions, ROUND_COUNT).values()
        )
        cells = (f"{time:,.1f} ({python_time / time:.1f}x)" for time in native_times)
        print_row(name, f"{python_time:,.1f}", *cells)


def measure_products() -> None:
    print_header("GFLOP/s", "OpenBLAS", "XLA", *(f"`{build}`" for build in BUILD_COMMANDS))
    rng = np.random.default_rng(FIRST_SEED)
    for row_count, inner_size, column_count in PRODUCT_SHAPES:
        left = rng.normal(size=(row_count, inner_size)).astype(np.float32)
        right = rng.normal(size=(inner_size, column_count)).astype(np.float32)
        # One call of a batch spreads NumPy's overhead. Its strides of 0 keep the data in the cache.
        shape = PRODUCT_REPEAT_COUNT, row_count, column_count
        output = allocate_zeros(shape[1:], np.float32)
        outputs = np.lib.stride_tricks.as_strided(output, shape, (0, *output.strides))
        lefts = np.broadcast_to(left, (PRODUCT_REPEAT_COUNT, *left.shape))
        functions = {
            "OpenBLAS": partial(np.matmul, lefts, right, out=outputs),
            "XLA": _build_kernel_product(left, right),
        } | {build: _build_native_product(left, right, build) for build in BUILD_COMMANDS}
        operation_count = 2 * left.size * column_count * PRODUCT_REPEAT_COUNT
        rates = (
            operation_count / seconds / 1e9 for seconds in time_interleaved(functions).values()
        )
        print_row(f"{row_count} x {inner_size} x {column_count}", *(f"{x:.0f}" for x in rates))


def _build_kernel_product(left: np.ndarray, right: np.ndarray) -> Callable[[], Any]:
    """Return a function that repeats `left @ right` in a kernel, compiled as the learner is."""

    def multiply_once(_: Any, carry: Any) -> Any:
        left, right, _ = carry
        product = tiled_matmul(left, right)
        # The data dependency stops XLA from hoisting the product out of the loop.
        return left.at[0, 0].set(0 * product[0, 0]), right, product

    def multiply_repeatedly(left: jax.Array, right: jax.Array) -> jax.Array:
        carry = left, right, jax.numpy.zeros((len(left), right.shape[1]))
        return jax.lax.fori_loop(0, PRODUCT_REPEAT_COUNT, keep_in_kernel(multiply_once), carry)[2]

    request = aot.CompileRequest(multiply_repeatedly, (left, right), unrolls_loops=False)
    static = left.shape, right.shape, PRODUCT_REPEAT_COUNT
    (kernel,), _ = aot.compile_functions([request], source=_build_kernel_product, static=static)
    return partial(kernel, *cpu.copy_to_device((left, right)))


def _build_native_product(left: np.ndarray, right: np.ndarray, command: str) -> Callable[[], None]:
    """Return a function that repeats `left @ right` in C, as translated for a network's layer."""
    unit, expected = TranslationUnit(), left @ right
    slots = [unit.reserve_slot(array.shape, array.dtype) for array in (left, right, expected)]
    unit.define_function(
        "multiply", trace_function(tiled_matmul, left, right), slots[:2], slots[2:]
    )
    entry = (
        f"void run(float *f) {{ for (int i = 0; i < {PRODUCT_REPEAT_COUNT}; i++) multiply(f, 0); }}"
    )
    with tempfile.TemporaryDirectory() as directory:
        source_path, library_path = Path(directory, "product.c"), Path(directory, "product.so")
        source_path.write_text(f"{unit.generate_source()}\n{entry}\n")
        arguments = [*native.STRICT_FLAGS, "-shared", "-fPIC", source_path, "-o", library_path]
        subprocess.run([*command.split(), *arguments], check=True)
        library = ctypes.CDLL(str(library_path))
    pool = allocate_zeros((unit.pool_sizes["f"],), np.float32)
    pool[: slots[2].offset] = np.concatenate([left.ravel(), right.ravel()])
    run_products = partial(library.run, pool.ctypes.data_as(ctypes.c_void_p))
    run_products()
    np.testing.assert_allclose(
        pool[slots[2].offset :][: expected.size], expected.ravel(), atol=1e-4
    )
    return run_products


def measure_acting() -> None:
    from benchmarks import onnx_policy  # The other parts do not need ONNX Runtime.

    recording = Recording(2_000)
    agent = recording.train_agent()
    sources, layout = to_c(agent, act_only=True), get_layout(agent.blueprint)
    frame_count = len(recording.frames)
    functions = {
        "ONNX Runtime": onnx_policy.build_policy_loop(layout, frame_count),
        "ONNX Runtime, an empty graph": onnx_policy.build_empty_loop(frame_count),
    } | {
        f"`{build}`": recording.build_native_replay(sources, agent, build)
        for build in BUILD_COMMANDS
    }
    print_header("Acting only", "Microseconds per action")
    for name, seconds in time_interleaved(functions, ROUND_COUNT).items():
        print_row(name, f"{1e6 * seconds / frame_count:.2f}")


def measure_builds() -> None:
    print_header("After 10,000 frames", "State, kB", "Stored, kB", "Code, kB", "gcc, s", "clang, s")
    cart_pole = gym.make("CartPole-v1")
    for name, env, settings, act_only in [
        ("Default", cart_pole, {}, False),
        ("Default, 64 sensors", NoiseSensors(cart_pole, 60), {}, False),
        ("`rl`", cart_pole, {"architecture": "rl"}, False),
        ("Act-only", cart_pole, {}, True),
    ]:
        agent = create_agent_for_env(env, FIRST_SEED, **settings)
        measure_update_times(env, agent, 10_000)
        sources, seconds = to_c(agent, act_only=act_only), []
        with tempfile.TemporaryDirectory() as directory:
            for build in BUILD_COMMANDS[:2]:
                before = _get_child_cpu_seconds()
                library = native.build_library(sources, Path(directory, build), build.split())
                seconds.append(f"{_get_child_cpu_seconds() - before:.1f}")
            report = subprocess.check_output(
                ["size", Path(directory, BUILD_COMMANDS[0], "npc.so")], text=True
            )
        code_size = int(report.splitlines()[1].split()[0])
        sizes = (library.npc_state_size(), library.npc_stored_size(), code_size)
        print_row(name, *(f"{size / 1000:,.1f}" for size in sizes), *seconds)


def _get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_agreement() -> None:
    print_header(
        "One step from the same state", "States", "Median error", "Within 0.001", "Same action"
    )
    for task, architecture in [
        ("CartPole-v1", "curious_model_rl"),
        ("CartPole-v1", "rl"),
        ("Pendulum-v1", "model_rl"),
        ("Taxi-v4", "curious_model_rl"),
    ]:
        env = gym.make(task)
        agent = create_agent_for_env(env, FIRST_SEED, architecture=architecture)
        comparator = StepComparator(_create_shaped_agent(export_library(agent), agent, env), agent)
        collect_episodes(generate_episodes(env, comparator, FIRST_SEED), 3_000)
        errors = np.array(comparator.errors)
        action_match_rate = np.mean(
            [np.allclose(*pair, atol=1e-3) for pair in comparator.action_pairs]
        )
        percentages = (f"{rate:.2%}" for rate in (np.mean(errors < 1e-3), action_match_rate))
        print_row(
            f"{task}, `{architecture}`",
            f"{len(errors):,}",
            f"{np.median(errors):.0e}",
            *percentages,
        )


def measure_learning() -> None:
    print_header("Steps to threshold, 8 seeds", "Python", "C")
    for task, criterion in [
        ("CartPole-v1", make_return_criterion(475, 6_000, 5)),
        ("Pendulum-v1", make_return_criterion(-200, 6_000, 5)),
    ]:
        env = gym.make(task)
        agent = create_agent_for_env(env, FIRST_SEED)
        library, steps = export_library(agent), {"Python": [], "C": []}
        for seed in SEEDS:
            npc = _create_shaped_agent(library, agent, env)
            npc.call_function("reseed", seed)
            players = {"Python": restore(agent, npc.store_state()), "C": npc}
            for name, player in players.items():
                steps[name].append(criterion.count_steps(generate_episodes(env, player, seed)))
        print_row(task, *map(median_reached, steps.values()))


def _create_shaped_agent(library: ctypes.CDLL, agent: verve.Agent, env: gym.Env) -> NativeAgent:
    """Return a NativeAgent whose actions have the shape of `env.action_space`."""

    class ShapedAgent(NativeAgent):
        def _decode_action(self) -> Any:
            shape = env.action_space.shape
            return self._action.reshape(shape).copy() if shape else super()._decode_action()

    return ShapedAgent(library, agent)


if __name__ == "__main__":
    parts = {
        "speed": measure_speed,
        "products": measure_products,
        "acting": measure_acting,
        "builds": measure_builds,
        "agreement": measure_agreement,
        "learning": measure_learning,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()

"""CPU seconds until the frozen policy meets a threshold: `python -m benchmarks.training_time`.

Every run is a new process with an empty program cache, so building and compiling count. Imports and
evaluations do not. The peers are Stable-Baselines3 and SBX, its port to JAX, with the settings of
DLR-RM/rl-baselines3-zoo. Needs the benchmarks extra.
"""

import argparse
import importlib
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

from benchmarks.checkpoints import CheckpointLog
from benchmarks.evaluation import RunResult, Trainer
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row
from benchmarks.learning_tasks import TASKS

CHECKPOINT_STEPS = range(2_000, 1_000_001, 2_000)
PEER_MODULES = {"SB3": "stable_baselines3", "SBX": "sbx"}


class PeerConfig(NamedTuple):
    algorithm_name: str
    scheduled_steps: int
    settings: dict[str, Any]


# fmt: off
PEER_CONFIGS = {
    "LunarLander-v3": PeerConfig("DQN", 100_000, {
        "learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1,
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
        "policy_kwargs": {"net_arch": [256, 256]},
    }),
    # The Zoo decays this rate linearly over the schedule, of which a run reaches about a tenth.
    "LunarLander-v3-continuous": PeerConfig("SAC", 500_000, {
        "learning_rate": 7.3e-4, "tau": 0.01, "learning_starts": 10_000,
        "policy_kwargs": {"net_arch": [400, 300]},
    }),
    "InvertedDoublePendulum-v5": PeerConfig("SAC", 1_000_000, {"learning_starts": 10_000}),
}
# fmt: on


def create_log(task_name: str) -> CheckpointLog:
    return CheckpointLog(replace(TASKS[task_name], checkpoint_steps=CHECKPOINT_STEPS))


def should_stop(log: CheckpointLog, agent: Any, step: int, max_seconds: float) -> bool:
    if step not in CHECKPOINT_STEPS:
        return False
    log.evaluate_if_due(agent, step)
    return log.has_met_threshold or log.get_result([]).cpu_seconds > max_seconds


def train_verve(task_name: str, seed: int, max_seconds: float) -> RunResult:
    importlib.import_module("verve_py.agent.agent")
    env, log = TASKS[task_name].make_env(), create_log(task_name)
    agent = create_agent_for_env(env, seed)
    trainer = Trainer(env, agent, seed)
    for step in CHECKPOINT_STEPS:
        trainer.train_until(step)
        if should_stop(log, agent, step, max_seconds):
            break
    return log.get_result([])


def train_peer(peer_name: str, task_name: str, seed: int, max_seconds: float) -> RunResult:
    importlib.import_module("torch").set_num_threads(1)
    algorithm_name, scheduled_steps, settings = PEER_CONFIGS[task_name]
    algorithm = getattr(importlib.import_module(PEER_MODULES[peer_name]), algorithm_name)
    env, log = TASKS[task_name].make_env(), create_log(task_name)
    model = algorithm("MlpPolicy", env, seed=seed, device="cpu", **settings)
    agent = SimpleNamespace(update=lambda obs, *_, **__: model.predict(obs, deterministic=True)[0])
    model.learn(
        scheduled_steps,
        callback=lambda *_: not should_stop(log, agent, model.num_timesteps, max_seconds),
    )
    return log.get_result([])


def run_trial(learner_name: str, task_name: str, seed: int, max_seconds: float) -> str:
    from verve_py.runtime import runner

    runner.PREFETCH_DELAY = None  # A compiler process would escape this process's CPU clock.
    train = partial(train_peer, learner_name) if learner_name in PEER_MODULES else train_verve
    with tempfile.TemporaryDirectory() as os.environ["VERVE_CACHE_DIR"]:
        result = train(task_name, seed, max_seconds)
    prefix = "" if result.threshold_step else "not met in "
    return f"{prefix}{result.cpu_seconds:.0f} s ({result.checkpoints[-1].step:,} steps)"


def pin_to_one_core() -> None:
    """XLA's and BLAS's idle threads spin, which would count against their learner."""
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["Verve", *PEER_MODULES]
    parser.add_argument("--tasks", nargs="+", choices=PEER_CONFIGS, default=list(PEER_CONFIGS))
    parser.add_argument("--learners", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--max-seconds", type=float, default=1000, help="default: %(default)s")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    print_header("Task", "Seed", *arguments.learners)
    with ProcessPoolExecutor(1, context, pin_to_one_core, max_tasks_per_child=1) as pool:
        for task_name in arguments.tasks:
            for seed in range(FIRST_SEED, FIRST_SEED + arguments.seeds):
                futures = [
                    pool.submit(run_trial, name, task_name, seed, arguments.max_seconds)
                    for name in arguments.learners
                ]
                print_row(task_name, seed, *(future.result() for future in futures))


if __name__ == "__main__":
    main()

"""Stable-Baselines3's PPO and DQN, judged by the frozen policy: `python -m benchmarks.peers`.

Needs the benchmarks extra. Each peer trains for its whole tuned schedule, with the settings of
hyperparams/ppo.yml and hyperparams/dqn.yml in DLR-RM/rl-baselines3-zoo. The Zoo tunes Pendulum for
continuous torque only. With three torques, PPO drops state-dependent exploration, which needs
continuous actions, and DQN uses the settings that the Zoo gives both Acrobot and LunarLander.
"""

import argparse
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from benchmarks.checkpoints import (
    RESULT_HEADINGS,
    CheckpointLog,
    format_results,
    format_threshold_steps,
    limit_steps,
)
from benchmarks.classics import CLASSICS
from benchmarks.evaluation import RunResult, Task, TrainingEpisode
from benchmarks.harness import map_seeds, print_header, print_row

CHECKPOINT_STEPS = (
    *range(1_000, 10_000, 1_000),
    *range(10_000, 50_000, 2_500),
    *range(50_000, 120_000, 5_000),
    *range(120_000, 1_000_001, 20_000),
)
TASKS = {
    "CartPole-v1": CLASSICS["CartPole-v1"],
    "MountainCar-v0": CLASSICS["MountainCar-v0"],
    "Pendulum-v1": CLASSICS["Pendulum-v1, three torques"],
    "Acrobot-v1": CLASSICS["Acrobot-v1"],
}


def _make_linear_schedule(initial_value: float) -> Callable[[float], float]:
    return lambda progress_remaining: initial_value * progress_remaining


# fmt: off
PPO_SETTINGS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "n_timesteps": 100_000, "n_envs": 8, "n_steps": 32, "batch_size": 256, "n_epochs": 20,
        "gamma": 0.98, "gae_lambda": 0.8,
        "learning_rate": _make_linear_schedule(1e-3), "clip_range": _make_linear_schedule(0.2),
    },
    "MountainCar-v0": {
        "n_timesteps": 1_000_000, "n_envs": 16, "normalize": True, "n_steps": 16, "n_epochs": 4,
        "gamma": 0.99, "gae_lambda": 0.98,
    },
    "Pendulum-v1": {
        "n_timesteps": 100_000, "n_envs": 4, "n_steps": 1024, "n_epochs": 10,
        "gamma": 0.9, "gae_lambda": 0.95, "learning_rate": 1e-3, "clip_range": 0.2,
    },
    "Acrobot-v1": {
        "n_timesteps": 1_000_000, "n_envs": 16, "normalize": True, "n_steps": 256, "n_epochs": 4,
        "gamma": 0.99, "gae_lambda": 0.94,
    },
}
DQN_SETTINGS: dict[str, dict[str, Any]] = {
    "CartPole-v1": {
        "n_timesteps": 50_000, "learning_rate": 2.3e-3, "gamma": 0.99,
        "batch_size": 64, "buffer_size": 100_000, "learning_starts": 1000,
        "target_update_interval": 10, "train_freq": 256, "gradient_steps": 128,
        "exploration_fraction": 0.16, "exploration_final_eps": 0.04,
    },
    "MountainCar-v0": {
        "n_timesteps": 120_000, "learning_rate": 4e-3, "gamma": 0.98,
        "batch_size": 128, "buffer_size": 10_000, "learning_starts": 1000,
        "target_update_interval": 600, "train_freq": 16, "gradient_steps": 8,
        "exploration_fraction": 0.2, "exploration_final_eps": 0.07,
    },
    "Acrobot-v1": {
        "n_timesteps": 100_000, "learning_rate": 6.3e-4, "gamma": 0.99,
        "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0,
        "target_update_interval": 250, "train_freq": 4, "gradient_steps": -1,
        "exploration_fraction": 0.12, "exploration_final_eps": 0.1,
    },
}
# fmt: on
DQN_SETTINGS["Pendulum-v1"] = DQN_SETTINGS["Acrobot-v1"]

PEERS = {
    "PPO": (PPO, PPO_SETTINGS),
    "DQN": (partial(DQN, policy_kwargs={"net_arch": [256, 256]}), DQN_SETTINGS),
}


def run_peer(peer_name: str, task_name: str, seed: int, max_steps: int | None = None) -> RunResult:
    """Train one peer, counting the steps of all its parallel environments.

    `max_steps` stops the run early. Learning rates and epsilon still decay over the tuned schedule.
    """
    algorithm, settings_by_task = PEERS[peer_name]
    settings, classic = dict(settings_by_task[task_name]), TASKS[task_name]
    scheduled_steps = settings.pop("n_timesteps")
    checkpoint_steps = limit_steps(limit_steps(CHECKPOINT_STEPS, scheduled_steps), max_steps)
    model = _create_model(algorithm, task_name, seed, **settings)
    agent, episodes = _wrap_greedy_policy(model), []
    log = CheckpointLog(Task(classic.make_env, checkpoint_steps, classic.threshold))

    def on_step(local_variables: dict[str, Any], _globals: dict[str, Any]) -> bool:
        step = model.num_timesteps
        for info in local_variables["infos"]:
            if episode := info.get("episode"):  # From `Monitor`, before any normalization.
                start_step = step - model.n_envs * episode["l"]
                episodes.append(TrainingEpisode(start_step, step, float(episode["r"])))
        log.evaluate_if_due(agent, step)
        return not log.is_finished

    model.learn(scheduled_steps, callback=on_step)
    return log.get_result(episodes)


def _create_model(
    algorithm: Callable[..., BaseAlgorithm],
    task_name: str,
    seed: int,
    *,
    n_envs: int = 1,
    normalize: bool = False,
    **settings: Any,
) -> BaseAlgorithm:
    torch.set_num_threads(1)
    # SB3 seeds its environments with seed, seed + 1, ..., so runs are spaced out to share none.
    seed *= n_envs
    envs = make_vec_env(TASKS[task_name].make_env, n_envs, seed)
    if normalize:
        envs = VecNormalize(envs, gamma=settings["gamma"])
    return algorithm("MlpPolicy", envs, seed=seed, device="cpu", **settings)


def _wrap_greedy_policy(model: BaseAlgorithm) -> SimpleNamespace:
    """Return an agent for `evaluate_frozen_copy`. It never modifies `model`, so copies share it."""
    normalizer = model.get_vec_normalize_env()

    def select_action(obs: np.ndarray, *_: Any, **__: Any) -> int:
        obs = normalizer.normalize_obs(obs) if normalizer else obs
        return int(model.predict(obs, deterministic=True)[0])

    return SimpleNamespace(update=select_action)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--max-steps", type=int, help="default: the whole tuned schedule")
    arguments = parser.parse_args()
    print_header("Task", "Peer", "Steps trained", "Steps to threshold", *RESULT_HEADINGS)
    for task_name in arguments.tasks:
        for peer_name in arguments.peers:
            run_trial = partial(run_peer, peer_name, task_name, max_steps=arguments.max_steps)
            results = map_seeds(run_trial, arguments.seeds)
            cells = f"{results[0].checkpoints[-1].step:,}", format_threshold_steps(results)
            print_row(task_name, peer_name, *cells, *format_results(results))


if __name__ == "__main__":
    main()

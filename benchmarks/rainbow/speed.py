"""Training steps a second, beside Stable-Baselines3's DQN with the same network and replay ratio.

    python -m benchmarks.rainbow.speed [GAME ...]

Each side makes one update of batch 16 on every step, and the game's own time is included. Both use
a GPU if they find one.
"""

import math
import sys
import time
from typing import Any

import gymnasium as gym
import jax
import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecTransposeImage
from torch import nn

import verve_py as verve
import verve_tasks
from benchmarks.harness import print_header, print_row
from benchmarks.rainbow.games import make_minatar
from verve_py.rainbow import RainbowSettings
from verve_tasks.tower import Tower

DEFAULTS = RainbowSettings()
WARM_UP_STEPS, ROUND_STEPS, ROUND_COUNT = DEFAULTS.warm_up + 100, 400, 3


def make_breakout() -> gym.Env:
    env = make_minatar("breakout")
    space = gym.spaces.Box(0, 255, env.observation_space.shape, np.uint8)  # As SB3 takes images.
    return gym.wrappers.TransformObservation(env, lambda obs: obs * np.uint8(255), space)


GAMES = {"breakout": make_breakout, "tower": lambda: verve_tasks.TaskEnv(Tower())}


class MatchingExtractor(BaseFeaturesExtractor):
    """The encoder and hidden layer of a `RainbowAgent`, sized from its flax `params`."""

    def __init__(self, space: gym.Space, params: Any) -> None:
        hidden_shape = params["hidden"]["mean"]["kernel"].shape
        super().__init__(space, hidden_shape[1])
        encoder, channel_count = params["conv_encoder0"], space.shape[0]
        region_inputs, filter_count = encoder["regions"]["kernel"].shape
        if "patches0" in encoder:
            patch_inputs, patch_filters = encoder["patches0"]["kernel"].shape
            patch_side = math.isqrt(patch_inputs * DEFAULTS.stack // channel_count)
            region_side = math.isqrt(region_inputs // patch_filters)
            convolutions = [
                nn.Conv2d(channel_count, patch_filters, patch_side, patch_side),
                nn.ReLU(),
                nn.Conv2d(patch_filters, filter_count, region_side, region_side),
            ]
        else:
            side = math.isqrt(region_inputs // channel_count)
            convolutions = [nn.Conv2d(channel_count, filter_count, side, side // 2)]
        hidden = nn.Linear(*hidden_shape), nn.LayerNorm(hidden_shape[1], 1e-6, False)
        self.layers = nn.Sequential(*convolutions, nn.ReLU(), nn.Flatten(), *hidden, nn.ReLU())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images)


class BaselineTrainer:
    def __init__(self, game: str, params: Any, thread_count: int) -> None:
        env = VecTransposeImage(DummyVecEnv([GAMES[game]]))
        network = {
            "features_extractor_class": MatchingExtractor,
            "features_extractor_kwargs": {"params": params},
            "net_arch": [],
        }
        self.thread_count = thread_count
        self.model = DQN(
            "CnnPolicy",
            VecFrameStack(env, DEFAULTS.stack, channels_order="first"),
            policy_kwargs=network,
            batch_size=DEFAULTS.batch_size,
            buffer_size=DEFAULTS.capacity,
            learning_starts=DEFAULTS.warm_up,
            train_freq=1,
            target_update_interval=DEFAULTS.target_lag,
            exploration_initial_eps=DEFAULTS.epsilon,
        )
        self.weight_count = sum(tensor.numel() for tensor in self.model.q_net.parameters())

    def run_steps(self, step_count: int) -> None:
        torch.set_num_threads(self.thread_count)
        self.model.learn(step_count, reset_num_timesteps=False)


class VerveTrainer:
    def __init__(self, game: str, settings: RainbowSettings) -> None:
        self.env = env = GAMES[game]()
        spaces = env.observation_space, env.action_space
        self.agent = verve.RainbowAgent.from_spaces(*spaces, settings=settings, seed=0)
        self.initial_params = jax.tree.map(np.array, self.agent.state.networks.online)
        self.weight_count = sum(leaf.size for leaf in jax.tree.leaves(self.initial_params))
        self.action, self.times = self.agent.update(env.reset(seed=0)[0]), []

    def run_steps(self, step_count: int) -> None:
        for _ in range(step_count):
            obs, reward, terminated, truncated, _ = self.env.step(self.action)
            started = time.perf_counter()
            self.action = self.agent.update(obs, reward, terminated=terminated, truncated=truncated)
            self.times.append(time.perf_counter() - started)
            if terminated or truncated:
                self.action = self.agent.update(self.env.reset()[0])


def compare_trainers(game: str) -> None:
    dqn = VerveTrainer(game, RainbowSettings.dqn())
    trainers = {
        "SB3 DQN, 1 thread": BaselineTrainer(game, dqn.initial_params, thread_count=1),
        "SB3 DQN, 2 threads": BaselineTrainer(game, dqn.initial_params, thread_count=2),
        "DQN": dqn,
        "Rainbow": VerveTrainer(game, DEFAULTS),
    }
    seconds = {name: [] for name in trainers}
    # Interleaved, so that load affects all alike.
    for step_count in (WARM_UP_STEPS, *[ROUND_STEPS] * ROUND_COUNT):
        for name, trainer in trainers.items():
            started = time.perf_counter()
            trainer.run_steps(step_count)
            seconds[name].append(time.perf_counter() - started)
    for name, trainer in trainers.items():
        rate, latencies = ROUND_STEPS / np.median(seconds[name][1:]), ["", ""]
        if isinstance(trainer, VerveTrainer):
            quantiles = np.quantile(trainer.times[WARM_UP_STEPS:], [0.5, 0.99])
            latencies = [f"{1e3 * quantile:.2f}" for quantile in quantiles]
        print_row(game, name, f"{trainer.weight_count:,}", f"{rate:,.0f}", *latencies)


if __name__ == "__main__":
    print_header("Game", "Agent", "Weights", "Steps a second", "`update`, median ms", "p99 ms")
    for name in sys.argv[1:] or GAMES:
        compare_trainers(name)

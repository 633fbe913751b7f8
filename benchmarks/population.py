"""`verve.train` on CartPole, against rejax's PPO: `python -m benchmarks.population`

Needs `pip install rejax gymnax==0.0.9`. All train on gymnax's CartPole-v1 with all cores.
"""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import rejax

import verve_py as verve
from benchmarks.harness import Episode, make_return_criterion, print_header, print_row
from verve_py.studies import held_out, median_reached
from verve_py.task import Task, Tick
from verve_py.training.sharding import DeviceSharding, get_default_devices

SEEDS = held_out(8)
ENV, ENV_PARAMS = gymnax.make("CartPole-v1")
# From configs/gymnax/cartpole.yaml in rejax's repository.
TUNED_PPO_CONFIG = {
    "agent_kwargs": {"activation": "tanh"},
    "num_envs": 5,
    "num_steps": 100,
    "num_epochs": 5,
    "num_minibatches": 5,
    "learning_rate": 0.00075,
    "max_grad_norm": 0.5,
}

TrainFunction = Callable[[int], list[np.ndarray]]  # Steps per seed -> each seed's episode lengths.


@dataclass(frozen=True)
class GymnaxCartPole(Task):
    actions = ("left", "right")
    time_limit = ENV_PARAMS.max_steps_in_episode

    @property
    def sensors(self):
        """The ranges that Gymnasium declares."""
        max_x, max_angle = 2 * ENV_PARAMS.x_threshold, 2 * ENV_PARAMS.theta_threshold_radians
        return {
            "x": verve.Continuous(-max_x, max_x),
            "velocity": verve.Continuous(),
            "angle": verve.Continuous(-max_angle, max_angle),
            "angular_velocity": verve.Continuous(),
        }

    def reset(self, key):
        obs, state = ENV.reset_env(jax.random.key(key), ENV_PARAMS)
        return state, Tick(obs, jnp.float32(0), jnp.bool_(False))

    def step(self, key, state, action):
        params = ENV_PARAMS.replace(max_steps_in_episode=2**30)  # Truncation is not termination.
        obs, state, reward, done, _ = ENV.step_env(jax.random.key(key), state, action[0], params)
        return state, Tick(obs, reward, done)


def create_verve_trainer(architecture: str) -> TrainFunction:
    def train_seeds(steps: int) -> list[np.ndarray]:
        task = GymnaxCartPole()
        population = verve.train(task, seeds=SEEDS, steps=steps, architecture=architecture)
        return [lengths[lengths > 0] for lengths in population.lengths]

    return train_seeds


def create_ppo_trainer(max_steps: int, config: dict, *, vectorised: bool) -> TrainFunction:
    """Shard PPO across the cores as `verve.train` does, without evaluation episodes."""
    traced_done_flags = []

    class RecordingPPO(rejax.PPO):
        def calculate_gae(self, trajectories, last_val):
            traced_done_flags.append(trajectories.done)  # rejax does not report training episodes.
            return super().calculate_gae(trajectories, last_val)

    algorithm = RecordingPPO.create(env="CartPole-v1", **config)
    steps_per_iteration = algorithm.num_envs * algorithm.num_steps
    assert max_steps % steps_per_iteration == 0

    def train_seed(seed, iteration_count):
        def run_iteration(index, carry):
            state = algorithm.train_iteration(carry[0])
            return state, carry[1].at[index].set(traced_done_flags.pop())

        shape = max_steps // steps_per_iteration, algorithm.num_steps, algorithm.num_envs
        initial_carry = algorithm.init_state(jax.random.PRNGKey(seed)), jnp.zeros(shape, bool)
        return jax.lax.fori_loop(0, iteration_count, run_iteration, initial_carry)[1]

    batch_size = len(SEEDS) if vectorised else 1
    sharding = DeviceSharding.from_devices(len(SEEDS), get_default_devices(), batch_size)

    def train_seeds(steps: int) -> list[np.ndarray]:
        slot_count, train_batch = sharding.slot_count, sharding.map_slots(train_seed)
        seed_batches = np.resize(SEEDS, (-(-len(SEEDS) // slot_count), slot_count))
        iteration_counts = np.full(slot_count, steps // steps_per_iteration)
        done_flags = [
            sharding.gather(train_batch(*sharding.scatter((seeds, iteration_counts))))
            for seeds in seed_batches
        ]
        return list(map(_compute_episode_lengths, np.concatenate(done_flags)[: len(SEEDS)]))

    return train_seeds


def _compute_episode_lengths(done_flags: np.ndarray) -> np.ndarray:
    """Return the episode lengths of parallel environments, in order of completion."""
    steps, env_indices = np.nonzero(done_flags.reshape(-1, done_flags.shape[-1]))
    lengths = np.zeros_like(steps)
    for env_index in range(done_flags.shape[-1]):
        lengths[env_indices == env_index] = np.diff(steps[env_indices == env_index], prepend=-1)
    return lengths


def main() -> None:
    core_count = DeviceSharding.from_devices(len(SEEDS), get_default_devices()).slot_count
    print(f"{len(SEEDS)} seeds on {core_count} devices")
    print_header(
        "Algorithm",
        "Steps per seed",
        "Compile time, s",
        "Steps per second",
        "Steps to threshold",
        "Seconds to threshold",
    )
    create_tuned_ppo = partial(create_ppo_trainer, config=TUNED_PPO_CONFIG)
    for name, steps, create_trainer in (
        ("Verve, default", 18_000, lambda _: create_verve_trainer("curious_model_rl")),
        ("Verve, `rl`", 100_000, lambda _: create_verve_trainer("rl")),
        ("rejax PPO, tuned", 100_000, partial(create_tuned_ppo, vectorised=False)),
        ("rejax PPO, tuned, `vmap`", 100_000, partial(create_tuned_ppo, vectorised=True)),
    ):
        start_time, train_seeds = time.perf_counter(), create_trainer(steps)
        train_seeds(1)
        compile_end_time = time.perf_counter()
        lengths_by_seed = train_seeds(steps)
        steps_per_second = len(SEEDS) * steps / (time.perf_counter() - compile_end_time)
        criterion = make_return_criterion(475, max_steps=steps)
        # The reward is 1 per step, so an episode's return equals its length.
        steps_to_threshold = [
            criterion.count_steps(map(Episode, lengths, lengths)) for lengths in lengths_by_seed
        ]
        seconds = statistics.median(steps_to_threshold) / (steps_per_second / core_count)
        print_row(
            name,
            f"{steps:,}",
            f"{compile_end_time - start_time:.1f}",
            f"{steps_per_second:,.0f}",
            median_reached(steps_to_threshold),
            f"{seconds:.2f}" if np.isfinite(seconds) else "never",
        )


if __name__ == "__main__":
    main()

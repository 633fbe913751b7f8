"""Runs a learning algorithm over many episodes, seeds and hyperparameters, in compiled code."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import lax

from verve_py.core import chance
from verve_py.core.arrays import Scalar
from verve_py.spaces.specs import parse_integer
from verve_py.tabular.arrays import MAX_INT32, FloatArray, IntArray
from verve_py.tabular.compilation import Kernel, put_on_device
from verve_py.tabular.learners.algorithm import ProblemSpec, TabularAlgorithm
from verve_py.tabular.mdp.model import MDP
from verve_py.tabular.mdp.simulator import Simulator, StepResult
from verve_py.xla.kernels import keep_in_kernel

MAX_RESULT_SIZE = 500_000_000  # Numbers in one `Runs`: 2 GB or more.
DEFAULT_MAX_STEPS = 100_000
_MAX_BATCH_SIZE = 16  # Trials per compiled call: few enough to balance cores and allow Ctrl-C.

Seeds = int | npt.ArrayLike


@dataclass(frozen=True, eq=False)
class Runs:
    """A learner's results. Arrays have one leading axis per swept hyperparameter, then seeds."""

    episodes: IntArray  # (records,): the number of completed episodes at each record.
    # The value estimates: (..., seeds, records, states), then actions for a control algorithm.
    history: npt.NDArray[np.float32]
    final: npt.NDArray[np.float32]  # The last record.
    returns: FloatArray  # (..., seeds, episodes), undiscounted.
    lengths: IntArray  # (..., seeds, episodes); `max_steps` where an episode was truncated.


def run_trials(
    algorithm: TabularAlgorithm[Any],
    mdp: MDP,
    action_weights: npt.NDArray[Any],
    hyperparameters: Mapping[str, FloatArray],
    episodes: int,
    *,
    seeds: Seeds = 1,
    record_every: int | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
) -> Runs:
    """Run one trial for every seed and every combination of `hyperparameters`."""
    episodes = parse_integer("episodes", episodes, 1, MAX_INT32)
    max_steps = parse_integer("max_steps", max_steps, 1, MAX_INT32)
    record_interval = (
        episodes
        if record_every is None
        else parse_integer("record_every", record_every, 1, MAX_INT32)
    )
    axes = [*hyperparameters.values(), _parse_seeds(seeds)]
    shape = tuple(length for axis in axes for length in axis.shape)
    record_count, trial_count = -(-episodes // record_interval), int(np.prod(shape))
    if trial_count * (record_count * action_weights.size + 2 * episodes) > MAX_RESULT_SIZE:
        raise ValueError(
            f"{trial_count:,} runs of {episodes:,} episodes with {record_count:,} records each "
            f"would hold more than {MAX_RESULT_SIZE:,} numbers. Raise record_every, or use fewer "
            "seeds."
        )
    columns = [grid.ravel() for grid in np.meshgrid(*axes, indexing="ij")]
    trials = np.column_stack([*columns, np.full(trial_count, episodes)]).astype(float)
    batch_size = min(trial_count, _MAX_BATCH_SIZE)
    trials = np.pad(trials, ((0, -trial_count % batch_size), (0, 0)))  # Padding runs 0 episodes.
    simulator = mdp.get_cached(_build_device_simulator)
    constants = np.array([mdp.discount, record_interval, max_steps])
    shared_arguments = simulator, *put_on_device((action_weights, constants))
    static_arguments = {
        "algorithm": algorithm,
        "hyperparameter_names": tuple(hyperparameters),
        "record_count": record_count,
        "max_episodes": episodes,
        "has_mask": not action_weights.all(),
    }
    outputs: list[npt.NDArray[Any]] = []

    def run_batch(start: int) -> None:
        batch = slice(start, start + batch_size)
        results = _run_trial_batch(*shared_arguments, trials[batch], **static_arguments)
        if not outputs:
            outputs.extend(
                np.empty((trial_count, *result.shape[1:]), result.dtype) for result in results
            )
        for output, result in zip(outputs, results, strict=True):
            output[batch] = result[: trial_count - start]

    run_batch(0)  # Before the threads start, so that the kernel is compiled only once.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(run_batch, range(batch_size, trial_count, batch_size)))
    returns, lengths, history = (output.reshape(*shape, *output.shape[1:]) for output in outputs)
    episode_counts = np.minimum(np.arange(1, record_count + 1) * record_interval, episodes)
    return Runs(episode_counts, history, history.take(-1, axis=len(shape)), returns, lengths)


def parse_hyperparameter(name: str, value: npt.ArrayLike, *, maximum: float = 1e30) -> FloatArray:
    """Validate `value` as one positive number, or a list of them to sweep."""
    array = np.asarray(value)
    is_numeric = array.dtype.kind in "iuf" and array.ndim <= 1 and array.size
    if not is_numeric or not ((array > 0) & (array <= maximum)).all():
        raise ValueError(
            f"{name} must be a number above 0 and at most {maximum:g}, or a list of them, "
            f"got {value!r}."
        )
    return array.astype(float)


def _parse_seeds(seeds: Seeds) -> FloatArray:
    if np.ndim(seeds) == 0:
        return np.arange(parse_integer("seeds", seeds, 1, MAX_RESULT_SIZE // 100), dtype=float)
    seed_list = [parse_integer("Each seed", seed, 0, 2**32 - 1) for seed in np.asarray(seeds)]
    if not seed_list:
        raise ValueError("seeds must be a count or a list of seeds, got an empty list.")
    return np.array(seed_list, float)


def _build_device_simulator(mdp: MDP) -> Any:
    return put_on_device(Simulator.from_mdp(mdp))


class _EpisodeState(NamedTuple):
    learner: Any
    result: StepResult
    episode_return: Scalar
    length: Scalar
    done: Scalar


@Kernel
def _run_trial_batch(
    simulator: Simulator,
    action_weights: jax.Array,
    constants: jax.Array,
    trials: jax.Array,
    *,
    algorithm: TabularAlgorithm[Any],
    hyperparameter_names: tuple[str, ...],
    record_count: int,
    max_episodes: int,
    has_mask: bool,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return the returns, lengths and value history for each row of `trials`.

    A row holds the hyperparameters, then the seed, then the episode count.
    """
    discount, record_interval, max_steps = constants[0], *constants[1:].astype(jnp.int32)

    def run_trial(trial: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        hyperparameters = dict(zip(hyperparameter_names, trial, strict=False))
        spec = ProblemSpec(discount, action_weights, hyperparameters, has_mask)
        trial_key, episode_count = chance.create_key(trial[-2]), trial[-1].astype(jnp.int32)

        def run_episode(episode_index: Scalar, carry: tuple[Any, ...]) -> tuple[Any, ...]:
            learner, returns, lengths = carry
            episode_key = chance.fold(trial_key, episode_index)

            def run_step(episode: _EpisodeState) -> _EpisodeState:
                result, length = episode.result, episode.length + 1
                key = episode_key + 2 * length.astype(jnp.uint32)  # Every sampler hashes its key.
                done = result.terminated | (length >= max_steps)
                learner, action = algorithm.step(spec, episode.learner, key, result, done)
                pair_index = result.state * action_weights.shape[1] + action
                next_result = simulator.step(pair_index, chance.uniform(key + 1))
                episode_return = episode.episode_return + result.reward
                return _EpisodeState(learner, next_result, episode_return, length, done)

            result = simulator.reset(chance.uniform(episode_key - 1))
            start = _EpisodeState(learner, result, jnp.float64(0), jnp.int32(-1), jnp.bool_(False))
            end = lax.while_loop(lambda episode: ~episode.done, keep_in_kernel(run_step), start)
            return (
                algorithm.finish_episode(spec, end.learner),
                lax.dynamic_update_index_in_dim(returns, end.episode_return, episode_index, 0),
                lax.dynamic_update_index_in_dim(lengths, end.length, episode_index, 0),
            )

        def run_interval(carry: tuple[Any, ...], first_episode: Scalar) -> tuple[Any, jax.Array]:
            end_episode = jnp.minimum(first_episode + record_interval, episode_count)
            carry = lax.fori_loop(first_episode, end_episode, run_episode, carry)
            return carry, algorithm.estimate_values(spec, carry[0]).astype(jnp.float32)

        initial = algorithm.init(spec), jnp.zeros(max_episodes), jnp.zeros(max_episodes, jnp.int32)
        first_episodes = jnp.arange(record_count, dtype=jnp.int32) * record_interval
        (_, returns, lengths), history = lax.scan(run_interval, initial, first_episodes)
        return returns, lengths, history

    return lax.map(run_trial, trials)  # type: ignore[no-any-return]

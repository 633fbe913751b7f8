"""Permutation importance (Breiman 2001) of each sensor for the frozen policy.

One sensor's value is replaced with its value in another visited state. The loss is the regret of
the action selected then, by the agent's own estimates at the true state. Unlike a count of changed
actions, it ignores changes between options that are almost equally good.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.agent import explanation, policy, replay
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.state import LearnerState, State
from verve_py.agent.transitions import MaskedObservation
from verve_py.core.arrays import PerAction, PerSensor
from verve_py.core.reductions import reduce_sum
from verve_py.features.rbf import RbfState
from verve_py.runtime.definition import AgentDefinition
from verve_py.runtime.packing import Buffers
from verve_py.runtime.program import Program
from verve_py.xla import aot, cpu
from verve_py.xla.kernels import keep_in_kernel

EVALUATION_BUDGET = 16_384  # Samples times sensors, within the following bounds on the samples.
MIN_SAMPLE_COUNT, MAX_SAMPLE_COUNT = 128, 2048


def measure_importances(definition: AgentDefinition, state: State) -> dict[str, float]:
    """Return each sensor's fraction of the total regret, or equal fractions if there is none.

    `state` has NumPy leaves. Only the frozen policy is compiled.
    """
    program, names = definition.program, [each.source for each in definition.summary_sensors]
    blueprint: Any = program.blueprint
    regrets = np.zeros(len(names))
    if len(set(names)) > 1 and (samples := _sample_observations(blueprint, state.learner)):
        buffers = program.packing.pack(state, np.zeros(program.packing.header_size), np)
        arguments = (
            cpu.copy_to_device(buffers),
            *cpu.copy_to_device((samples.action_mask, samples.vector)),
        )
        regrets = np.array(_compile_regret_query(program)(*arguments)).sum(0, np.float64)
    totals = dict.fromkeys(definition.description.sensor_specs, 0.0)
    for name, regret in zip(names, regrets.tolist(), strict=True):
        totals[name] += regret  # An entity list gets the sum over its summary.
    weights = np.array(list(totals.values())) if regrets.any() else np.ones(len(totals))
    return dict(zip(totals, (weights / weights.sum()).tolist(), strict=True))


def compute_regrets(
    blueprint: Blueprint, learner: LearnerState, samples: MaskedObservation
) -> jax.Array:
    """Return the (samples, sensors) regrets. The rows of `samples` must be independent."""
    basis, sensor_count = policy.precompute_basis(blueprint, learner), len(blueprint.layout.sensors)
    # The sensor of each dimension. A circular sensor has a second one.
    circular_indices = np.flatnonzero(blueprint.sensor_encoder.is_circular[:sensor_count])
    sensor_indices = np.append(np.arange(sensor_count), circular_indices).astype(np.int32)
    if blueprint.use_history:  # A sensor is replaced together with its derived dimensions.
        sources = blueprint.history_encoder.source_dimensions
        sensor_indices = np.where(sources < 0, sensor_count, sensor_indices[sources])

    def compute_sample_regrets(pair: tuple[MaskedObservation, jax.Array]) -> PerSensor:
        sample, replacement = pair

        def evaluate_permuted(sensor_index: jax.Array) -> tuple[PerAction, PerAction]:
            vector = jnp.where(sensor_indices == sensor_index, replacement, sample.vector)
            estimates = explanation.estimate_options(
                blueprint, learner, basis, sample._replace(vector=vector)
            )
            return blueprint.heads.compute_action_weights(estimates.action_index), estimates.scores

        # Index -1 replaces no sensor, so that the policy is compiled only once.
        indices = jnp.arange(-1, sensor_count, dtype=jnp.int32)
        weights, scores = jax.lax.map(keep_in_kernel(evaluate_permuted), indices)
        return jnp.maximum(reduce_sum((weights[0] - weights[1:]) * scores[0]), 0)

    pairs = samples, jnp.roll(samples.vector, 1, axis=0)
    return jnp.asarray(jax.lax.map(keep_in_kernel(compute_sample_regrets), pairs))


def _get_sample_count(blueprint: Blueprint) -> int:
    sample_count = EVALUATION_BUDGET // len(blueprint.layout.sensors)
    return min(max(sample_count, MIN_SAMPLE_COUNT), MAX_SAMPLE_COUNT)


def _sample_observations(blueprint: Blueprint, learner: LearnerState) -> MaskedObservation | None:
    """Sample visited states with a fixed seed, or return None if there is none."""
    generator, sample_count = np.random.default_rng(0), _get_sample_count(blueprint)
    if learner.approximator is not None and (size := int(learner.approximator.replay.size)):
        codec = replay.get_codec(blueprint)
        columns = codec.get_views(np.arange(codec.width)).before
        rows = learner.approximator.replay.rows[generator.integers(size, size=sample_count)]
        return MaskedObservation(rows[:, columns.vector], rows[:, columns.action_mask] != 0)

    # A table has no replay buffer, and an upgraded model-free agent's starts empty.
    heads, units, table = blueprint.heads, learner.units, learner.table
    if isinstance(units, RbfState):
        visit_counts, centers = np.array(units.visit_counts, float), np.asarray(units.centers)
    else:
        visit_counts = np.array(units if table is None else table.visit_counts, float).clip(0)
        centers = np.array(np.unravel_index(range(len(units)), blueprint.encoder.sizes, "F"))
    if not visit_counts.any():
        return None
    indices = generator.choice(len(visit_counts), sample_count, p=visit_counts / visit_counts.sum())
    vectors: Any = centers.T[indices].astype(np.float32)
    masks: Any = np.ones((sample_count, heads.action_count), bool)
    if table is not None:
        has_option = heads.joint_action_indices[:, heads.head_indices] == heads.index_in_head
        masks = (table.action_mask[indices] > 0) @ has_option
        masks |= ~masks.any(1, keepdims=True)
    return MaskedObservation(vectors, masks)


@functools.lru_cache(maxsize=16)
def _compile_regret_query(program: Program) -> Any:
    blueprint: Any = program.blueprint

    def run_query(buffers: Buffers, masks: jax.Array, vectors: jax.Array) -> jax.Array:
        learner = program.packing.unpack(buffers).learner
        return compute_regrets(blueprint, learner, MaskedObservation(vectors, masks))

    sample_count = _get_sample_count(blueprint)
    examples = (
        program.packing.zeros(),
        np.zeros((sample_count, blueprint.heads.action_count), bool),
        np.zeros((sample_count, len(blueprint.encoder)), np.float32),
    )
    compiled = aot.compile_functions(
        [aot.CompileRequest(run_query, examples)], source=compute_regrets, static=blueprint
    )
    return compiled.functions[0]

"""Translates an agent's pure functions to C functions that share one layout of its state."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.export.compiler.operations import BOOL, FLOAT, UINT
from verve_py.export.compiler.translation_unit import (
    Slot,
    TranslationUnit,
    find_unchanged_outputs,
    trace_function,
)
from verve_py.export.snapshot import Snapshot
from verve_py.runtime.packing import NamedArrays
from verve_py.spaces.frame import Frame

UNSET_SKILL_LEVEL = -1.0  # Until the game sets a level, the exported setting applies.


class TranslatedAgent(NamedTuple):
    """The `run_` functions that `templates/agent.c` calls."""

    unit: TranslationUnit
    state_slots: dict[str, Slot]  # The mutable leaves of the state, which start each pool.
    io_slots: dict[str, Slot]  # The functions' other inputs and outputs.


def reserve_state_slots(unit: TranslationUnit, arrays: NamedArrays) -> dict[str, Slot]:
    """Reserve `arrays` in stored order. Sizes with more factors of 2 go first, for alignment."""
    names = sorted(arrays, key=lambda name: (-math.gcd(arrays[name].size, 16), name))
    return {name: unit.reserve_slot(arrays[name].shape, arrays[name].dtype) for name in names}


def translate_agent(agent: Snapshot, *, act_only: bool) -> TranslatedAgent:
    definition, state, arrays = agent.definition, agent.state, agent.arrays
    algorithm, config, layout = (
        definition.algorithm,
        definition.program.blueprint,
        definition.layout,
    )
    unflatten_state = partial(jax.tree.unflatten, jax.tree.structure(state))
    hyperparameters = jax.tree.map(np.float32, definition.settings.rates())
    stages = None if act_only else algorithm.get_stages(config)
    io_examples: dict[str, Any] = {
        "work": np.zeros(stages.work_size if stages else 1, FLOAT),
        "observation": np.zeros(len(layout.sensors), FLOAT),
        "reward": np.float32(0),
        "terminated": np.False_,
        "truncated": np.False_,
        "dt": np.float32(0),
        "mask": np.ones(layout.mask_size, BOOL),
        "learning": np.False_,
        "skill_level": np.float32(0),
        "demonstration": np.False_,
        "seed": np.zeros((), UINT),
        "action": np.zeros(len(layout.heads), FLOAT),
        "value": np.float32(0),
        "action_values": np.zeros(sum(agent.action_value_counts), FLOAT),
        "stats": np.zeros(len(state.stats), FLOAT),
    }

    def create_rates(skill_level: jax.Array) -> Any:
        rates = jax.tree.map(jnp.asarray, hyperparameters)
        if not agent.has_skill_level:
            return rates
        is_unset = skill_level == UNSET_SKILL_LEVEL
        return rates._replace(skill_level=jnp.where(is_unset, rates.skill_level, skill_level))

    def flatten_state(next_state: Any) -> list[Any]:
        dtypes = (array.dtype for array in arrays.values())
        return list(map(jnp.asarray, jax.tree.leaves(next_state), dtypes))

    def run_step(leaves: list[Any], skill_level: Any, *fields: Any) -> list[Any]:
        frame = Frame(*fields)._replace(learning=np.False_) if act_only else Frame(*fields)
        frame, rates = jax.tree.map(jnp.asarray, frame), create_rates(skill_level)
        step = algorithm.step if stages is None else stages.act
        next_state, *outputs = step(config, rates, unflatten_state(leaves), frame)
        return [*flatten_state(next_state), *outputs]

    def run_learning(leaves: list[Any], work: Any) -> list[Any]:
        if stages is None:
            return leaves
        rates = jax.tree.map(jnp.asarray, hyperparameters)
        return flatten_state(stages.learn[-1](config, rates, unflatten_state(leaves), work))

    def run_override(leaves: list[Any], action: Any, demonstration: Any) -> list[Any]:
        # The applied action is an input of an agent with a history, even if it does not learn.
        if (act_only and not definition.uses_history) or algorithm.override is None:
            return leaves
        return flatten_state(
            algorithm.override(config, unflatten_state(leaves), action, demonstration)
        )

    def run_evaluation(leaves: list[Any], skill_level: Any, observation: Any, mask: Any) -> Any:
        return algorithm.evaluate_frozen(
            config, create_rates(skill_level), unflatten_state(leaves), observation, mask
        )

    def run_action_values(leaves: list[Any], observation: Any, mask: Any) -> Any:
        if algorithm.action_values is None:
            return io_examples["action_values"]
        values = algorithm.action_values(config, unflatten_state(leaves), observation, mask)
        return jnp.where(agent.action_encoding.expand_mask(mask), values, -jnp.inf)

    def run_seeding(seed: Any) -> list[Any]:
        leaves = dict(zip(arrays, jax.tree.leaves(algorithm.init(config, seed)), strict=True))
        return [leaves[name] for name in key_names]

    def run_statistics(leaves: list[Any]) -> Any:
        return jnp.array(unflatten_state(leaves).stats, jnp.float32)

    step_input_names = "skill_level", *Frame._fields
    step_examples = [io_examples[name] for name in step_input_names]
    step_jaxpr = trace_function(run_step, list(arrays.values()), *step_examples)
    # A leaf that an act-only step never changes becomes a constant, which is dropped if unused.
    is_constant = find_unchanged_outputs(step_jaxpr) if act_only else [False] * len(arrays)
    mutable = {name: arrays[name] for index, name in enumerate(arrays) if not is_constant[index]}
    key_names = [name for name in mutable if name.rpartition(".")[2] == "key"]

    unit = TranslationUnit()
    state_slots = reserve_state_slots(unit, mutable)
    io_slots = {name: unit.reserve_slot(x.shape, x.dtype) for name, x in io_examples.items()}
    state_inputs = [state_slots.get(name, array) for name, array in arrays.items()]
    state_outputs = [state_slots.get(name) for name in arrays]

    def define_function(function: Callable[..., Any], inputs: list[Any], outputs: Any) -> None:
        jaxpr = trace_function(function, *inputs)
        unit.define_function(function.__name__, jaxpr, jax.tree.leaves(inputs), outputs)

    def get_slots(*names: str) -> list[Slot]:
        return [io_slots[name] for name in names]

    step_inputs = state_inputs + get_slots(*step_input_names)
    step_outputs = get_slots("action") if stages is None else get_slots("action", "work")
    unit.define_function("run_step", step_jaxpr, step_inputs, state_outputs + step_outputs)
    define_function(run_learning, [state_inputs, *get_slots("work")], state_outputs)
    define_function(
        run_override, [state_inputs, *get_slots("action", "demonstration")], state_outputs
    )
    define_function(
        run_evaluation,
        [state_inputs, *get_slots("skill_level", "observation", "mask")],
        get_slots("action", "value"),
    )
    define_function(
        run_action_values,
        [state_inputs, *get_slots("observation", "mask")],
        get_slots("action_values"),
    )
    define_function(run_seeding, get_slots("seed"), [state_slots[name] for name in key_names])
    define_function(run_statistics, [state_inputs], get_slots("stats"))
    return TranslatedAgent(unit, state_slots, io_slots)

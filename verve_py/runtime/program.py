"""Adapts an algorithm's pure functions for compilation, over packed state and one input array."""

import dataclasses
import functools
from collections.abc import Callable, Hashable
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.runtime.algorithm import Algorithm, Preselection
from verve_py.runtime.lazy_functions import LazyFunctions
from verve_py.runtime.packing import Buffers, Packing
from verve_py.spaces.frame import Frame
from verve_py.xla import aot, cache, cpu

_QUERY_FUNCTIONS = {"evaluate", "action_values"}
_READ_ONLY_FUNCTIONS = {"init", "first_action", "preselect", *_QUERY_FUNCTIONS}


class ProgramSizes(NamedTuple):
    """The sizes of a compiled call's input and output.

    The input is one float32 array: observation, reward, terminated, truncated, dt, has_mask,
    learning, action mask, a `Preselection`, and the hyperparameters (`rates`).
    """

    sensor_count: int
    head_count: int
    mask_size: int
    rates_structure: Any  # The pytree structure of the hyperparameters.

    @property
    def learning_index(self) -> int:
        return self.sensor_count + 5

    @property
    def mask_slice(self) -> slice:
        return slice(self.learning_index + 1, self.learning_index + 1 + self.mask_size)

    @property
    def preselection_slice(self) -> slice:
        return slice(self.mask_slice.stop, self.mask_slice.stop + 1 + 2 * self.head_count)

    @property
    def rates_slice(self) -> slice:
        start = self.preselection_slice.stop
        return slice(start, start + self.rates_structure.num_leaves)


class Program:
    """The functions of one static configuration. Get one from `get_program`.

    | Attribute of `functions` | Arguments | Result |
    |---|---|---|
    | `init` | seed | buffers |
    | `preselect` | its own buffers, inputs | the inputs, with their preselection |
    | `step` | primary buffers, inputs | primary buffers, with the action and work as header |
    | `frozen_step` | primary buffers, inputs | the same, with learning disabled |
    | Each of `learn_names` | grouped buffers, inputs | grouped buffers, with their work done |
    | `first_action` | seed, inputs | the action |
    | `override` | primary buffers, the applied action then is_demonstration | primary buffers |
    | `evaluate` | buffers, inputs | the greedy action, followed by the value |
    | `action_values` | buffers, inputs | the result of `Algorithm.action_values` |
    """

    def __init__(self, algorithm: Algorithm, blueprint: Hashable, sizes: ProgramSizes) -> None:
        self.algorithm, self.blueprint, self.sizes = algorithm, blueprint, sizes
        self.stages = stages = algorithm.get_stages(blueprint)
        self.work_size = stages.work_size if stages else 0
        self.learn_names = tuple(f"learn_{i}" for i in range(len(stages.learn) if stages else 0))
        self._pure_init = jax.jit(functools.partial(algorithm.init, blueprint))  # Traced only once.
        static = blueprint, sizes, algorithm.one_kernel
        self.functions = LazyFunctions(self, source=algorithm.step, static=static)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle what a compiler process needs. Migrations may be closures."""
        algorithm = dataclasses.replace(self.algorithm, migrations=())
        return Program, (algorithm, self.blueprint, self.sizes)

    @functools.cached_property
    def packing(self) -> Packing:
        # The shapes are cached, since tracing them imports the network library.
        key = cache.get_source_key(self.algorithm.init, ("template", self.blueprint))
        if (template := cache.load_entry(key)) is None:
            with aot.override_jax_config():
                template = jax.eval_shape(self._pure_init, np.uint32(0))
            cache.store_entry(key, template)
        header_size = self.sizes.head_count + self.work_size
        arguments = template, header_size, self.algorithm.optional_field
        if self.stages is None:
            return Packing(*arguments)
        return Packing(*arguments, self.stages.get_first_stage)

    def get_step_name(self, *, learning: bool) -> str:
        """Return the function for a step. A frozen agent shares `step` if that is already there."""
        # Acting on one observation fits a kernel even if training does not.
        can_share = self.algorithm.one_kernel and self.functions.is_loaded("step")
        return "step" if learning or can_share else "frozen_step"

    def list_step_functions(self, *, learning: bool) -> list[str]:
        """Return the functions that a usual step needs, the slowest to compile first."""
        step_name = self.get_step_name(learning=learning)
        if learning and self.stages is not None:
            return [self.learn_names[0], step_name, "preselect", "init"]
        return [step_name, "init"]

    def list_all_functions(self, *, learning: bool) -> list[str]:
        """Return the functions that any call needs, the slowest to compile first."""
        names = [*self.learn_names[:0:-1]] if learning else []
        *step_names, init_name = self.list_step_functions(learning=learning)
        names += [*step_names, "evaluate"]
        if learning and not self.algorithm.one_kernel:
            names.append("frozen_step")
        optional = "action_values", "override"
        names += [name for name in optional if getattr(self.algorithm, name) is not None]
        return [*names, init_name]

    def create_request(self, name: str) -> aot.CompileRequest:
        examples = tuple(self._create_arguments(name, lambda: self.packing.zeros()))
        function: Any = getattr(self, f"_{name}", None)
        if name in self.learn_names:
            function = functools.partial(self._run_work, self.learn_names.index(name))
        return aot.CompileRequest(
            function,
            examples,
            donate_argnums=() if name in _READ_ONLY_FUNCTIONS else (0,),
            one_kernel=self.algorithm.one_kernel or name not in ("init", "step"),
            name=name,
            unrolls_loops=self.stages is None,
        )

    def warm_up(self, name: str, function: Any) -> None:
        """Call `function` once, since the first call is slower than the rest and runs Python."""

        def create_buffers() -> Any:
            return self.functions.init(*cpu.copy_to_device((np.uint32(0),)))

        arguments = jax.device_put(self._create_arguments(name, create_buffers), cpu.get_device())
        jax.block_until_ready(function(*arguments))  # type: ignore[no-untyped-call]

    @functools.cached_property
    def portable_functions(self) -> SimpleNamespace:
        """Plain `jit` versions, which run on the device that holds their first argument."""
        step, override = (jax.jit(each, donate_argnums=0) for each in (self._step, self._override))
        init, evaluate = jax.jit(self._init), jax.jit(self._evaluate)
        return SimpleNamespace(
            init=init, step=step, frozen_step=step, override=override, evaluate=evaluate
        )

    def pack_state(self, state: Any, action: Any = None, work: Any = None) -> Buffers:
        """Return the traced buffers of `state`. An omitted part of the header is zero."""
        action = jnp.zeros(self.sizes.head_count) if action is None else action
        work = jnp.zeros(self.work_size) if work is None else work
        return self.packing.pack(state, jnp.append(action, work))

    def unpack_rates(self, inputs: jax.Array) -> Any:
        return self.sizes.rates_structure.unflatten(inputs[self.sizes.rates_slice])

    def unpack_frame(self, inputs: jax.Array) -> Any:
        sizes = self.sizes
        scalars = inputs[sizes.sensor_count : sizes.mask_slice.start]
        reward, terminated, truncated, dt, has_mask, learning = scalars
        return Frame(
            observation=inputs[: sizes.sensor_count],
            reward=reward,
            terminated=terminated != 0,
            truncated=truncated != 0,
            dt=dt,
            mask=(inputs[sizes.mask_slice] != 0) | (has_mask == 0),
            learning=learning != 0,
        )

    def _create_arguments(self, name: str, create_buffers: Callable[[], Any]) -> list[Any]:
        seed, inputs = np.uint32(0), np.zeros(self.sizes.rates_slice.stop, np.float32)
        if name == "init":
            return [seed]
        if name == "override":
            inputs = np.zeros(self.sizes.head_count + 1, np.float32)
        if name == "first_action":
            return [seed, inputs]
        if name in _QUERY_FUNCTIONS:
            return [create_buffers(), inputs]
        if name == "preselect":
            return [create_buffers()[: self.packing.preselect_count], inputs]
        groups = self.packing.group_buffers(create_buffers())
        return [groups if name in self.learn_names else groups[0], inputs]

    def _init(self, seed: jax.Array) -> Buffers:
        return self.pack_state(self._pure_init(seed))

    def _first_action(self, seed: jax.Array, inputs: jax.Array) -> jax.Array:
        assert self.stages is not None
        assert self.stages.select_first_action is not None
        rates, frame = self.unpack_rates(inputs), self.unpack_frame(inputs)
        return self.stages.select_first_action(self.blueprint, rates, seed, frame)

    def _preselect(self, buffers: Buffers, inputs: jax.Array) -> jax.Array:
        assert self.stages is not None
        rates, frame = self.unpack_rates(inputs), self.unpack_frame(inputs)
        omitted = self.packing.zeros()[len(buffers) : self.packing.primary_count]
        state = self.packing.unpack([*buffers, *map(jnp.zeros_like, omitted)])
        result = self.stages.preselect(self.blueprint, rates, state, frame)
        span = self.sizes.preselection_slice
        return jnp.hstack([inputs[: span.start], *result, inputs[span.stop :]])

    def _step(self, buffers: Buffers, inputs: jax.Array, **constant_fields: Any) -> Buffers:
        frame = self.unpack_frame(inputs)._replace(**constant_fields)
        arguments = self.blueprint, self.unpack_rates(inputs), self.packing.unpack(buffers), frame
        if self.stages is None:
            return self.pack_state(*self.algorithm.step(*arguments))
        values = inputs[self.sizes.preselection_slice]
        preselection = Preselection(values[0] != 0, *jnp.split(values[1:], 2))
        return self.pack_state(*self.stages.act(*arguments, preselection))

    def _run_work(self, index: int, groups: list[Buffers], inputs: jax.Array) -> list[Buffers]:
        assert self.stages is not None
        buffers = groups[0] + groups[1]
        work = buffers[0][self.sizes.head_count : self.packing.header_size].view(jnp.float32)
        state, rates = self.packing.unpack(buffers), self.unpack_rates(inputs)
        state = self.stages.learn[index](self.blueprint, rates, state, work)
        return self.packing.group_buffers(self.pack_state(state))

    def _frozen_step(self, buffers: Buffers, inputs: jax.Array) -> Buffers:
        return self._step(buffers, inputs, learning=jnp.bool_(False))

    def _override(self, buffers: Buffers, applied: jax.Array) -> Buffers:
        if self.algorithm.override is None:
            return buffers
        state, action = self.packing.unpack(buffers), applied[:-1]
        state = self.algorithm.override(self.blueprint, state, action, applied[-1] != 0)
        return self.pack_state(state)

    def _action_values(self, buffers: Buffers, inputs: jax.Array) -> jax.Array:
        assert self.algorithm.action_values is not None
        state, frame = self.packing.unpack(buffers), self.unpack_frame(inputs)
        return self.algorithm.action_values(self.blueprint, state, frame.observation, frame.mask)

    def _evaluate(self, buffers: Buffers, inputs: jax.Array) -> jax.Array:
        state, frame = self.packing.unpack(buffers), self.unpack_frame(inputs)
        action, value = self.algorithm.evaluate_frozen(
            self.blueprint, self.unpack_rates(inputs), state, frame.observation, frame.mask
        )
        return jnp.append(action, value).astype(jnp.float32)


get_program = functools.lru_cache(maxsize=64)(Program)

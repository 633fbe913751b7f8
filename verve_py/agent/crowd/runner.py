"""Compiles a crowd's step and override, and owns the buffers of its episode states."""

import functools
from itertools import chain
from operator import setitem
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from verve_py.agent import stepping
from verve_py.agent.blueprint import Blueprint
from verve_py.agent.crowd import batched_step
from verve_py.agent.crowd.batched_step import BatchedOverride, BatchedStepInput, CrowdState
from verve_py.agent.record_codec import RecordCodec, describe_bools, describe_floats
from verve_py.runtime.packing import Buffers, NamedArrays, Packing, get_named_leaves
from verve_py.runtime.program import Program
from verve_py.runtime.runner import Runner, copy_to_host
from verve_py.xla import aot, cpu


class CrowdProgram:
    """The compiled functions for `size` slots and one static agent configuration.

    The header of the crowd's buffers has a row for each slot: its `in_episode`, then its action.
    """

    def __init__(self, agent: Program, size: int) -> None:
        self._agent, sizes = agent, agent.sizes
        self._blueprint = cast(Blueprint, agent.blueprint)
        self.header_shape = (size, 1 + sizes.head_count)
        with aot.override_jax_config():
            template = jax.eval_shape(
                functools.partial(batched_step.init_crowd_state, self._blueprint, size)
            )
        self.packing = Packing(template, header_size=size * (1 + sizes.head_count))
        observations = describe_floats(size, sizes.sensor_count)
        scalar, flag = describe_floats(size), describe_bools(size)
        mask = describe_bools(size, sizes.mask_size)
        self.inputs = RecordCodec(
            BatchedStepInput(
                observations, scalar, flag, flag, scalar, mask, flag, flag, observations, flag
            )
        )
        self.override_inputs = RecordCodec(
            BatchedOverride(describe_floats(size, sizes.head_count), flag, flag)
        )
        examples = (
            agent.packing.zeros()[: agent.packing.primary_count],
            self.packing.zeros(),
            np.zeros(sizes.rates_slice.stop, np.float32),
            np.zeros(self.inputs.width, np.float32),
        )
        override_examples = examples[1], np.zeros(self.override_inputs.width, np.float32)
        (self.step, self.override), self.one_kernel = aot.compile_functions(
            [
                aot.CompileRequest(
                    self._step, examples, donate_argnums=(0, 1), unrolls_loops=agent.stages is None
                ),
                aot.CompileRequest(self._override, override_examples, donate_argnums=(0,)),
            ],
            source=batched_step.step_crowd,
            static=(agent.blueprint, sizes, size),
        )

    def pack_state(self, crowd_state: CrowdState, actions: Any, xp: Any = jnp) -> Buffers:
        """Return the crowd's buffers; traced, or on the host when `xp` is NumPy."""
        header = xp.column_stack([crowd_state.slots.in_episode, actions])
        return self.packing.pack(crowd_state, header, xp)

    def _step(
        self, agent_buffers: Buffers, crowd_buffers: Buffers, settings: jax.Array, inputs: jax.Array
    ) -> tuple[Buffers, Buffers]:
        agent = self._agent
        rates = agent.unpack_rates(settings)
        state, crowd_state, actions, work = batched_step.step_crowd(
            self._blueprint,
            rates,
            agent.packing.unpack(agent_buffers),
            self.packing.unpack(crowd_buffers),
            self.inputs.unpack(inputs),
            learning=agent.unpack_frame(settings).learning,
        )
        if agent.stages is None:
            agent_buffers = agent.pack_state(stepping.run_work(self._blueprint, rates, state, work))
        else:  # The agent's runner does the work, so the learner is not compiled again.
            agent_buffers = agent.pack_state(state, work=work)
        return agent_buffers, self.pack_state(crowd_state, actions)

    def _override(self, buffers: Buffers, inputs: jax.Array) -> Buffers:
        batch, crowd_state = self.override_inputs.unpack(inputs), self.packing.unpack(buffers)
        crowd_state = batched_step.override_actions(self._blueprint, crowd_state, batch)
        return self.pack_state(crowd_state, batch.action)


get_crowd_program = functools.lru_cache(maxsize=16)(CrowdProgram)


class CrowdRunner:
    """Runs a crowd's step on an agent's buffers. The caller validates input and holds the lock."""

    def __init__(self, agent: Runner, size: int) -> None:
        agent.schedule_prefetch(())  # A crowd does not need the agent's own step.
        self._agent = agent
        self.program = program = get_crowd_program(agent.program, size)
        inputs, shared = cpu.create_shared_array(program.inputs.width)
        self._shared_inputs, self._input_views = (shared,), program.inputs.get_views(inputs)
        inputs, shared = cpu.create_shared_array(program.override_inputs.width)
        self._shared_override = (shared,)
        self._override_views = program.override_inputs.get_views(inputs)
        self._buffers = [cpu.copy_to_device(program.packing.zeros())]  # No slot is in an episode.
        # Warm-up: no slot is active or overridden, so no state changes.
        self.step(self._input_views)
        self.override_actions(self._override_views)
        agent.schedule_prefetch(agent.program.learn_names[:1])

    def step(self, batch: BatchedStepInput) -> npt.NDArray[np.float32]:
        """Advance by one frame, and return the actions with shape (slots, heads)."""
        return self._agent.run_step(self._select_actions, batch)

    def _select_actions(self, batch: BatchedStepInput) -> npt.NDArray[np.float32]:
        for field, values in zip(self._input_views, batch, strict=True):
            field[...] = values
        agent_buffers, crowd_buffers = self._agent.state_buffers, self._buffers
        # As in the agent's runner, no Python bytecode runs between the call and the storing of its
        # results, so KeyboardInterrupt cannot lose the donated buffers.
        results = map(
            self.program.step,
            agent_buffers,
            crowd_buffers,
            self._agent.input_buffers,
            self._shared_inputs,
        )
        any(map(setitem, (agent_buffers, crowd_buffers), (0, 0), chain.from_iterable(results)))
        return self._view_header()[:, 1:].copy()

    def override_actions(self, batch: BatchedOverride) -> None:
        for field, values in zip(self._override_views, batch, strict=True):
            field[...] = values
        self._buffers[:] = map(self.program.override, self._buffers, self._shared_override)
        self._view_header()  # Waits for the call, so that the next one may rewrite its inputs.

    def get_episode_flags(self) -> npt.NDArray[np.bool_]:
        """Return whether each slot is in an episode."""
        return self._view_header()[:, 0].astype(bool)

    def get_arrays(self) -> NamedArrays:
        packing = self.program.packing
        return get_named_leaves(
            packing.unpack([copy_to_host(buffer) for buffer in self._buffers[0]])
        )

    def set_state(self, crowd_state: CrowdState) -> None:
        no_actions = np.zeros_like(crowd_state.slots.action_index)
        self._buffers[:] = [
            cpu.copy_to_device(self.program.pack_state(crowd_state, no_actions, np))
        ]

    def _view_header(self) -> npt.NDArray[np.float32]:
        """While the view exists, a call cannot update the buffer in place, so do not keep it."""
        buffer: Any = self._buffers[0][0]
        program = self.program
        header = np.frombuffer(buffer, np.float32, program.packing.header_size)
        return header.reshape(program.header_shape)

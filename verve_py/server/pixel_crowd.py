"""Shares one `RainbowAgent`, whose replay buffer is a single sequence, among a policy's bodies.

Each body acts on a frame stack of its own. Its frames are collected into segments, and the agent
trains on one segment after another, with the body's actions as overrides.
"""

import functools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from verve_py.core import chance
from verve_py.inputs.array_parser import Array
from verve_py.inputs.scalars import parse_number
from verve_py.rainbow.agent import RainbowAgent
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.step import select_action
from verve_py.runtime.base_agent import get_internals
from verve_py.runtime.program import Program
from verve_py.spaces.action_decoding import create_batch_decoder
from verve_py.spaces.tree import ArraySpace, CompositeSpace, Space, list_scalars
from verve_py.xla import aot

SEGMENT_LENGTH = 32  # In transitions. A longer segment delays learning; a shorter cuts more stacks.
MAX_FRAMES_PER_BODY = 2  # Trained on per step. Above 1, since segments repeat their first frame.


class RecordedFrame(NamedTuple):
    observation: Any
    reward: float = 0.0
    terminated: bool = False
    action: Any = None  # None in a segment's last frame.


class PixelCrowd:
    """The part of `Crowd`'s interface that the server uses. An observation is a flat array."""

    def __init__(self, agent: RainbowAgent, size: int, seed: int | None) -> None:
        self.size, self._agent = size, agent
        self._definition, self._runner, self._get_lock = get_internals(agent)
        self._decode_columns = create_batch_decoder(self._definition.action_space)
        self._select_action = _compile_action_selection(self._runner.program)
        self._rng = np.random.default_rng(seed)
        packing = self._runner.program.packing
        self._initial_episode = jax.tree.map(np.copy, packing.unpack(packing.zeros()).episode)
        self._episodes = [self._initial_episode] * size
        self._segments: list[list[RecordedFrame]] = [[] for _ in range(size)]
        self._pending_frames: deque[RecordedFrame] = deque()
        # A checkpoint may be in the middle of a segment. A frozen frame ends it without training.
        learning, agent.learning = agent.learning, False
        sensors = self._definition.observation_parser.sensors
        agent.update([sensor.start for sensor in sensors], truncated=True)
        agent.learning = learning

    def act(self, obs: Array) -> Any:
        return self._agent.act(self._parse_observation(obs))

    def update(
        self,
        observations: Array,
        rewards: Array,
        *,
        terminated: Any = False,
        truncated: Any = False,
        active: Any = True,
        final_observations: Sequence[Array | None] | None = None,
    ) -> Any:
        """Like `Crowd.update`. An invalid value raises ValueError and changes no state."""
        terminated, ended, active = (
            np.broadcast_to(flags, self.size).tolist()
            for flags in (terminated, np.logical_or(terminated, truncated), active)
        )
        rows = []
        for slot, final in enumerate(final_observations or [None] * self.size):
            try:
                reward = parse_number("reward", rewards[slot])
                final = (
                    self._parse_observation(final) if ended[slot] and final is not None else None
                )
                rows.append((self._parse_observation(observations[slot]), reward, final))
            except ValueError as error:
                raise ValueError(f"Body {slot}: {error}") from None
        actions = []
        for slot, (observation, reward, final) in enumerate(rows):
            if final is not None:
                self._end_episode(slot, RecordedFrame(final, reward, terminated[slot]))
                frame, has_ended = RecordedFrame(observation), False
            else:
                frame, has_ended = RecordedFrame(observation, reward, terminated[slot]), ended[slot]
            actions.append(self._act_in_episode(slot, frame))
            if has_ended or not active[slot]:
                self._end_episode(slot, frame if active[slot] else None)
            else:
                self._record_frame(slot, frame, actions[-1])
        self._train_on_frames(MAX_FRAMES_PER_BODY * self.size)
        return self._decode_columns(iter(np.transpose(actions)))

    def override_action(self, applied: Sequence[Array | None], *, demonstration: Any) -> None:
        self._definition.check_override(any(demonstration))
        parse_action = self._definition.action_parser.parse
        actions = [None if action is None else parse_action(action) for action in applied]
        for segment, action in zip(self._segments, actions, strict=True):
            if segment and action is not None:
                segment[-1] = segment[-1]._replace(action=action)

    def flush_segments(self) -> None:
        """Train on every frame that has been received."""
        for slot in range(self.size):
            self._end_segment(slot)
        self._train_on_frames(len(self._pending_frames))

    def _parse_observation(self, values: Array) -> Any:
        parser = self._definition.observation_parser
        observation = _unflatten_values(parser.space, values)
        parser.parse_raw(observation)
        return observation

    def _act_in_episode(self, slot: int, frame: RecordedFrame) -> Array:
        seed = self._rng.integers(2**32, dtype=np.uint32)
        query = functools.partial(
            self._select_action, self._episodes[slot], np.float32(frame.reward), seed
        )
        with self._get_lock(), aot.override_jax_config():
            values = self._definition.observation_parser.parse(frame.observation)
            self._episodes[slot], action = self._runner.run_query(query, values, None)
            return np.array(action)

    def _record_frame(self, slot: int, frame: RecordedFrame, action: Array) -> None:
        frame = frame._replace(action=action.tolist())
        self._segments[slot].append(frame)
        if len(self._segments[slot]) > SEGMENT_LENGTH:
            self._end_segment(slot)
            self._segments[slot].append(frame)

    def _end_episode(self, slot: int, last_frame: RecordedFrame | None) -> None:
        if last_frame is not None:
            self._segments[slot].append(last_frame)
        self._end_segment(slot)
        self._episodes[slot] = self._initial_episode

    def _end_segment(self, slot: int) -> None:
        segment, self._segments[slot] = self._segments[slot], []
        if len(segment) > 1 and self._agent.learning:
            self._pending_frames += [*segment[:-1], segment[-1]._replace(action=None)]

    def _train_on_frames(self, max_count: int) -> None:
        for _ in range(min(max_count, len(self._pending_frames))):
            observation, reward, terminated, action = self._pending_frames.popleft()
            truncated = action is None and not terminated
            self._agent.update(observation, reward, terminated=terminated, truncated=truncated)
            if action is not None:
                self._agent.override_action(self._definition.decode_action(iter(action)))


@functools.lru_cache(maxsize=16)
def _compile_action_selection(program: Program) -> Any:
    """Return a query of the agent's state that acts in, and advances, one body's episode."""

    def select_body_action(episode: Any, reward: Any, seed: Any, buffers: Any, inputs: Any) -> Any:
        return select_action(
            cast(StaticConfig, program.blueprint),
            program.unpack_rates(inputs),
            program.packing.unpack(buffers)._replace(episode=episode),
            program.unpack_frame(inputs)._replace(reward=reward),
            chance.create_key(seed),
        )

    return jax.jit(select_body_action)


def _unflatten_values(space: Space, values: Array) -> Any:
    """Return `values` in the structure of `space`, with images as bytes."""
    if isinstance(space, ArraySpace):
        return values.reshape(space.shape).astype(np.uint8 if space.dtype == "uint8" else float)
    if not isinstance(space, CompositeSpace):
        return values[0]
    ends = np.cumsum([len(list_scalars(part)) for part in space.parts])
    parts = map(_unflatten_values, space.parts, np.split(values, ends[:-1]))
    names: Iterator[Any] = (part.name for part in space.parts)
    return dict(zip(names, parts, strict=True)) if space.is_dict else tuple(parts)

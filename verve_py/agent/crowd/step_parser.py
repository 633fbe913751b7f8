"""Converts the arguments of `Crowd.update` to the input of the pure step."""

from typing import Any, NamedTuple

import numpy as np

from verve_py.agent.crowd.batched_step import BatchedStepInput
from verve_py.inputs.array_parser import Array
from verve_py.inputs.batches import BatchParser
from verve_py.runtime.definition import AgentDefinition


class StepArguments(NamedTuple):
    """The arguments of `Crowd.update`, not yet validated."""

    observations: Any
    rewards: Any
    terminated: Any
    truncated: Any
    active: Any
    dt: Any
    mask: Any
    final_observations: Any


class StepParser:
    def __init__(self, size: int, definition: AgentDefinition) -> None:
        parsers = definition.observation_parser, definition.mask_parser
        self.batch_parser, self._definition = BatchParser(size, *parsers), definition
        self._lenient_parser = BatchParser(size, *parsers, skips_invalid_rows=True)

    def parse(self, arguments: StepArguments, in_episode: Array) -> BatchedStepInput:
        """Validate `arguments` and subtract the offsets, of which it updates provisional ones."""
        parser, learning = self.batch_parser, self._definition.learning
        active = parser.parse_flags("active", arguments.active)
        batch = _parse_rows(parser, arguments, active)
        if (is_leaving := in_episode & ~active).any():
            batch = self._add_ending_slots(batch, arguments, is_leaving)
        origin = parser.update_offsets(batch.observation, active, learning=learning)
        if origin is None:
            return batch
        return batch._replace(observation=batch.observation - origin, final=batch.final - origin)

    def _add_ending_slots(
        self, batch: BatchedStepInput, arguments: StepArguments, is_leaving: Array
    ) -> BatchedStepInput:
        """Activate each slot that becomes inactive on the frame in which it ends its episode.

        An inactive row may hold anything, so an invalid value raises no error here.
        """
        parser = self._lenient_parser
        terminated, truncated = _parse_end_flags(parser, arguments, is_leaving)
        is_ending = is_leaving & (terminated | truncated)
        if not is_ending.any():
            return batch
        last = _parse_rows(parser, arguments, is_ending)
        has_final = last.restarted[:, None]  # The row's observation and mask then come too late.
        observation = np.where(has_final, last.final, last.observation)
        has_observation = ~np.isnan(observation).any(axis=1)
        is_ending &= terminated | has_observation  # A truncation bootstraps from the observation.
        last = last._replace(
            observation=np.nan_to_num(observation),
            mask=last.mask | has_final,
            restarted=False,
            has_observation=has_observation,
        )
        conditions = (is_ending[:, None] if np.ndim(rows) == 2 else is_ending for rows in last)
        return BatchedStepInput(*map(np.where, conditions, last, batch))


def _parse_end_flags(
    parser: BatchParser, arguments: StepArguments, active: Array
) -> tuple[Array, Array]:
    return (
        parser.parse_flags("terminated", arguments.terminated, active),
        parser.parse_flags("truncated", arguments.truncated, active),
    )


def _parse_rows(parser: BatchParser, arguments: StepArguments, active: Array) -> BatchedStepInput:
    observations, rewards, _, _, _, dt, mask, final_observations = arguments
    terminated, truncated = _parse_end_flags(parser, arguments, active)
    ended = active & (terminated | truncated)
    restarted = ended & parser.find_present_rows(final_observations)
    final = observation = parser.parse_observations("observations", observations, active)
    if final_observations is not None:
        final = parser.parse_observations("final_observations", final_observations, restarted)
    return BatchedStepInput(
        observation,
        parser.parse_rewards(rewards, active),
        terminated,
        truncated,
        -1.0 if dt is None else parser.parse_dt(dt, active),
        True if mask is None else parser.parse_masks(mask, active, ended & ~restarted),
        active,
        restarted,
        final,
        has_observation=True,
    )

"""Everything about an agent except its state: settings, input parsers and program."""

import dataclasses
import math
import os
import warnings
from functools import cached_property
from typing import Any, Self

import jax

from verve_py.inputs.actions import ActionParser
from verve_py.inputs.array_parser import ArrayObservationParser
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.runtime import forking
from verve_py.runtime.algorithm import Algorithm, Migration
from verve_py.runtime.packing import NamedArrays, Packing
from verve_py.runtime.program import ProgramSizes, get_program
from verve_py.runtime.settings import format_settings, parse_settings, replace_settings
from verve_py.spaces.action_decoding import create_decoder
from verve_py.spaces.declarations import (
    ActionDeclaration,
    SensorDeclaration,
    parse_actions,
    parse_sensors,
)
from verve_py.spaces.entity_summary import SummarySensor, find_entity_layouts, list_summary_sensors
from verve_py.spaces.frame import Layout
from verve_py.spaces.offsets import ObservationOffsets, get_shifted_spec
from verve_py.spaces.tree import find_arrays, has_entities, list_scalars
from verve_py.storage.record import AgentDescription, SavedAgent, wrap_file_errors

_LONG_STEPS_BEFORE_WARNING = 20  # This many in a row are not a stall or a pause.


class AgentDefinition:
    """Compiles nothing, so that training and the CLI can also load and save agents with it."""

    def __init__(
        self,
        kind: str,
        algorithm: Algorithm,
        sensors: SensorDeclaration,
        actions: ActionDeclaration,
        settings: Any,
        offsets: ObservationOffsets | None = None,
    ) -> None:
        forking.register_fork_handler()
        self.kind, self.algorithm, self.settings, self.learning = kind, algorithm, settings, True
        observation_space = parse_sensors(sensors)
        if has_entities(observation_space) and not algorithm.takes_entities:
            raise ValueError(
                "sensors holds an entity list (Entities or a Sequence space), which needs a "
                f"verve.Agent. An agent of kind {kind!r} takes a fixed number of sensors."
            )
        arrays = find_arrays(observation_space)
        has_images = algorithm.uses_image_input and arrays
        parser_class = ArrayObservationParser if has_images else ObservationParser
        self.observation_parser = parser_class(observation_space, offsets)
        self.action_space = parse_actions(actions)
        self.action_parser = ActionParser(self.action_space)
        self.mask_parser = MaskParser(self.action_space)
        self.decode_action = create_decoder(self.action_space)
        self.layout = layout = Layout(
            sensors=tuple(map(get_shifted_spec, self.observation_parser.sensors)),
            heads=tuple(head.spec for head in list_scalars(self.action_space)),
            arrays=arrays,
            entities=find_entity_layouts(observation_space),
        )
        self._long_step_count = 0
        structure = jax.tree.structure(settings.rates())
        sizes = ProgramSizes(len(layout.sensors), len(layout.heads), layout.mask_size, structure)
        self.program = get_program(algorithm, algorithm.blueprint(layout, settings), sizes)

    @classmethod
    def from_description(cls, algorithm: Algorithm, description: AgentDescription) -> Self:
        definition = cls(
            description.kind,
            algorithm,
            description.sensors,
            description.actions,
            parse_settings(algorithm.settings, description.settings),
            description.offsets,
        )
        definition.learning = description.learning
        return definition

    @classmethod
    def load_with_state(
        cls, kind: str, algorithm: Algorithm, saved: SavedAgent
    ) -> tuple[Self, Any]:
        """Return the definition and the state in `saved`, or raise AgentFileError."""
        with wrap_file_errors(saved.path, "load"):
            if saved.description.kind != kind:
                raise ValueError(
                    f"It holds an agent of kind {saved.description.kind!r}, not {kind!r}. "
                    "verve_py.load opens any kind."
                )
            definition = cls.from_description(algorithm, saved.description)
            for migration in algorithm.migrations:
                if migration.source_format == saved.source_format:
                    arrays = definition._get_old_packing(migration).decompress_arrays(saved.arrays)
                    return definition, definition.migrate_state(migration, arrays)
            arrays = definition.program.packing.decompress_arrays(saved.arrays)
            return definition, definition.validate_state(arrays)

    @property
    def description(self) -> AgentDescription:
        parser, settings = self.observation_parser, format_settings(self.settings)
        return AgentDescription(
            self.kind, settings, parser.space, self.action_space, parser.offsets, self.learning
        )

    @property
    def uses_history(self) -> bool:
        """Whether the policy depends on the episode's earlier steps."""
        return getattr(self.settings, "use_history", False)

    @cached_property
    def summary_sensors(self) -> list[SummarySensor]:
        """Describes each of `Layout.summarized_sensors`."""
        return list_summary_sensors(self.observation_parser.space)

    def get_summary_offsets(self) -> list[float]:
        """Return the offset of each of `summary_sensors`."""
        offsets = self.observation_parser.offsets.values
        return [sensor.get_offset(offsets) for sensor in self.summary_sensors]

    def change_settings(self, settings: Any) -> None:
        """Replace the settings. Raises ValueError if the static configuration would change."""
        _check_settings_type(self.algorithm, settings)
        if self.algorithm.blueprint(self.layout, settings) != self.program.blueprint:
            old, new = dataclasses.asdict(self.settings), dataclasses.asdict(settings)
            names = [name for name in old if old[name] != new[name]]
            raise ValueError(
                f"Changing {', '.join(names)} changes the agent's shape, which is fixed when "
                "it is built. Build a new agent with these settings."
            )
        self.settings = settings

    def check_override(self, demonstration: bool) -> None:
        if self.algorithm.override is None:
            raise TypeError(f"An agent of kind {self.kind!r} does not support overrides.")
        if demonstration and not self.algorithm.can_imitate:
            raise ValueError(
                f"demonstration=True needs a verve.Agent. An agent of kind {self.kind!r} learns "
                "from overrides, but does not imitate them."
            )

    def check_dt(self, dt: float) -> None:
        """Warn if `dt` exceeds half the discount horizon on many consecutive steps."""
        horizon = getattr(self.settings, "horizon", math.inf)
        self._long_step_count = self._long_step_count + 1 if 2 * dt > horizon else 0
        if self._long_step_count == _LONG_STEPS_BEFORE_WARNING:
            warnings.warn(
                f"dt={dt:g} is over half the horizon of {horizon:g} seconds, so future rewards are "
                "heavily discounted. dt is in seconds, not milliseconds. If your steps do last "
                "this long, increase horizon or omit dt.",
                stacklevel=3,
            )

    def validate_state(self, arrays: NamedArrays) -> Any:
        """Return the state whose leaves are `arrays`, or raise ValueError if it is invalid."""
        state = self.program.packing.from_arrays(arrays)
        if self.algorithm.check_state is not None:
            self.algorithm.check_state(self.program.blueprint, state)
        return state

    def migrate_state(self, migration: Migration, arrays: NamedArrays) -> Any:
        """Like `validate_state`, for `arrays` of `migration.source_format`."""
        old_state = self._get_old_packing(migration).from_arrays(arrays)
        return self.validate_state(migration.convert_state(self.program.blueprint, old_state))

    def save(
        self,
        path: str | os.PathLike[str],
        description: AgentDescription,
        arrays: NamedArrays,
        bodies: NamedArrays | None = None,
    ) -> None:
        """Write a snapshot of the agent. `bodies` is a crowd's per-environment episode state."""
        from verve_py.storage.writer import write_agent

        with wrap_file_errors(path, "save"):
            self.validate_state(arrays)  # Never replace a file with one that cannot be loaded.
            write_agent(path, description, arrays, bodies or {})

    def _get_old_packing(self, migration: Migration) -> Packing:
        return Packing(migration.describe_state(self.program.blueprint), header_size=0)


def resolve_settings(algorithm: Algorithm, settings: Any, changes: dict[str, Any]) -> Any:
    """Return `settings`, or the defaults if it is None, with the fields in `changes` replaced."""
    settings = algorithm.settings() if settings is None else settings
    _check_settings_type(algorithm, settings)
    return replace_settings(settings, changes)


def _check_settings_type(algorithm: Algorithm, settings: Any) -> None:
    if not isinstance(settings, algorithm.settings):
        raise ValueError(f"settings must be a {algorithm.settings.__name__}, got {settings!r}.")

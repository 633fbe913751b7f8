"""The interface that a learning algorithm implements for `BaseAgent`."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import jax

from verve_py.runtime.packing import Stage
from verve_py.spaces.frame import Frame, Layout


class AlgorithmSettings(Protocol):
    """A frozen dataclass of int, float, bool and Literal fields, all with defaults.

    Its `__post_init__` raises ValueError for an invalid value.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def rates(self) -> Any:
        """Return a NamedTuple of the traced hyperparameters, which change without recompilation."""


class Preselection(NamedTuple):
    """The action of a learning step that has not run yet."""

    is_valid: jax.Array  # False if the action depends on what the step records.
    action: jax.Array
    action_index: jax.Array  # The algorithm's own encoding of `action`, also one float32 per head.


class SplitStep(NamedTuple):
    """A step in stages, so that all but the selection of the action can run on a worker thread.

    `act` returns a float32 vector `work`, which describes what is left to do. `work[0]` is 0
    for nothing, or else 1 plus the index of the function in `learn` that does it.
    """

    # (blueprint, rates, state, frame) -> Preselection. It is cheap because it changes no state.
    preselect: Callable[[Any, Any, Any, Frame], Preselection]
    # (blueprint, rates, state, frame, preselection=None) -> state, action, work. The state's
    # `stats` are final. It adopts a valid preselection, from which its own action could differ by
    # rounding.
    act: Callable[..., tuple[Any, jax.Array, jax.Array]]
    # Each is (blueprint, rates, state, work) -> state, and does nothing if `work[0]` is 0. The
    # first covers the usual work and compiles fastest. The last covers any work.
    learn: tuple[Callable[[Any, Any, Any, jax.Array], Any], ...]
    work_size: int
    # The first stage whose result depends on the leaf with this name. `Algorithm.override` counts
    # as `act`. Each array that is passed adds microseconds to a frame, so an earlier stage may get
    # None for a leaf of `learn`, and zeros for a leaf of `act`.
    get_first_stage: Callable[[str], Stage]
    # (blueprint, rates, seed, frame) -> the action of a new state's first learning step. It is
    # quick to compile, so a first start returns an action before the stages are compiled.
    select_first_action: Callable[[Any, Any, jax.Array, Frame], jax.Array] | None = None


class Migration(NamedTuple):
    """Converts a state of an earlier file format, whose arrays differ from the current ones."""

    source_format: int
    # blueprint -> the shape and dtype of each of that format's arrays, by name
    describe_state: Callable[[Any], dict[str, Any]]
    # (blueprint, such arrays, all finite) -> the current leaves by name; may raise ValueError
    convert_state: Callable[[Any, dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Algorithm:
    """The settings type and the pure functions of one learning algorithm.

    A `blueprint` is the static configuration, and `rates` are the traced hyperparameters. The state
    is a pytree of arrays of at most 32 bits per element, whose floats are all finite, and whose
    `stats` field is a NamedTuple of scalars.
    """

    settings: type[Any]
    # (layout, settings) -> blueprint. Agents with equal blueprints share compiled code.
    blueprint: Callable[[Layout, Any], Hashable]
    # (blueprint, uint32 seed) -> state
    init: Callable[[Any, jax.Array], Any]
    # (blueprint, rates, state, frame) -> state, one float32 per head
    step: Callable[[Any, Any, Any, Frame], tuple[Any, jax.Array]]
    # (blueprint, state, observation, mask) -> greedy action, value
    evaluate: Callable[..., tuple[jax.Array, jax.Array]]
    # (blueprint, state with NumPy leaves); raises ValueError if the state is inconsistent.
    check_state: Callable[[Any, Any], None] | None = None
    # (blueprint, state, one float32 per head as `step` returns them, is_demonstration) -> state.
    # Replaces the pending action with the one that the game applied, if a decision is pending.
    override: Callable[[Any, Any, jax.Array, jax.Array], Any] | None = None
    # Whether `override` takes demonstrations.
    can_imitate: bool = False
    # Whether `evaluate` also takes the keyword `rates`.
    evaluation_takes_rates: bool = False
    # (blueprint, state, observation, mask) -> the Q-value of each discrete action or level
    action_values: Callable[[Any, Any, jax.Array, jax.Array], jax.Array] | None = None
    # Whether to compile a learning step with `cpu.wrap_as_kernel`, which slows large networks.
    one_kernel: bool = True
    # Whether it takes images. They are then parsed as whole arrays, and a GPU is used if present.
    uses_image_input: bool = False
    # Whether `blueprint` uses `Layout.entities`.
    takes_entities: bool = False
    # A field of the state that a file may omit. It is then loaded as zeros.
    optional_field: str | None = None
    # blueprint -> the equivalent of `step` in stages, if learning is worth a thread switch.
    split_step: Callable[[Any], SplitStep | None] | None = None
    # (blueprint, a concrete state or None for a new one) -> a function that equals `step` from that
    # state on, as long as `override` is not called, and that may compile faster.
    specialize_step: Callable[[Any, Any], Callable[..., tuple[Any, jax.Array]]] | None = None
    # One for each released format whose state differs from the current one.
    migrations: tuple[Migration, ...] = ()

    def get_stages(self, blueprint: Any) -> SplitStep | None:
        return None if self.split_step is None else self.split_step(blueprint)

    def evaluate_frozen(
        self, blueprint: Any, rates: Any, state: Any, observation: Any, mask: Any
    ) -> tuple[jax.Array, jax.Array]:
        """Return what `act` and `value` return under the hyperparameters `rates`."""
        keywords = {"rates": rates} if self.evaluation_takes_rates else {}
        return self.evaluate(blueprint, state, observation, mask, **keywords)


def check_bounds(name: str, values: Any, low: Any, high: Any = math.inf) -> None:
    """For `Algorithm.check_state`: raise ValueError if any of `values` is outside [low, high]."""
    if (values < low).any() or (values > high).any():
        raise ValueError(f"The state is inconsistent: {name} is {values!s:.80}.")

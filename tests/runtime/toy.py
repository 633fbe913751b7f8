"""A toy algorithm for testing `BaseAgent`. It stores its last input and has predictable outputs."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax.numpy as jnp
import optax

from verve_py.core import chance
from verve_py.runtime.algorithm import Algorithm
from verve_py.runtime.base_agent import BaseAgent
from verve_py.spaces.frame import Frame, Layout
from verve_py.spaces.specs import Discrete


class Rates(NamedTuple):
    step_size: float


@dataclass(frozen=True)
class Settings:
    step_size: float = 0.5
    rows: int = 5000
    style: Literal["plain", "adam"] = "plain"
    verbose: bool = False
    horizon: float = 5.0  # Only `AgentDefinition.check_dt` reads it.

    def __post_init__(self):
        if not 0 <= self.step_size <= 1:
            raise ValueError(f"step_size must be from 0 to 1, got {self.step_size}.")
        if not 1 <= self.rows <= 10**7:
            raise ValueError(f"rows must be from 1 to 10**7, got {self.rows}.")

    def rates(self):
        return Rates(self.step_size)


class Blueprint(NamedTuple):
    layout: Layout
    rows: int
    style: str

    @classmethod
    def from_settings(cls, layout, settings):
        return cls(layout, settings.rows, settings.style)


class Stats(NamedTuple):
    step_count: object
    reward_sum: object  # The sum of step_size * reward over the steps learned from.
    terminated: object


class State(NamedTuple):
    key: object
    row: object
    table: object
    frame: Frame
    optimiser: object
    stats: Stats


def init(blueprint, seed):
    layout, zero, false = blueprint.layout, jnp.float32(0), jnp.bool_(False)
    observation = jnp.zeros(len(layout.sensors), jnp.float32)
    return State(
        key=chance.create_key(seed),
        row=jnp.int32(0),
        table=jnp.zeros(blueprint.rows, jnp.float32),
        frame=Frame(observation, zero, false, false, zero, jnp.ones(layout.mask_size, bool), false),
        optimiser=optax.adam(0.1).init((observation,)) if blueprint.style == "adam" else None,
        stats=Stats(jnp.int32(0), zero, false),
    )


def select_action(layout, mask, noise):
    """Select a legal action for a discrete head, and either bound for a continuous one."""
    action, offset = [], 0
    for head, sample in zip(layout.heads, noise, strict=True):
        if isinstance(head, Discrete):
            legal = mask[offset : offset + head.size]
            action.append(jnp.argmax(jnp.cumsum(legal) > sample * legal.sum()))
            offset += head.size
        else:
            action.append(jnp.where(sample < 0.5, head.low, head.high))
    return jnp.array(action, jnp.float32)


def step(blueprint, rates, state, frame):
    key = chance.fold(state.key, 1)
    increment = jnp.where(frame.learning, rates.step_size * frame.reward, 0)
    stats = Stats(state.stats.step_count + 1, state.stats.reward_sum + increment, frame.terminated)
    row, table = (state.row + 1) % blueprint.rows, state.table.at[state.row].add(increment)
    noise = chance.uniform(key, (len(blueprint.layout.heads),))
    state = State(key, row, table, frame, state.optimiser, stats)
    return state, select_action(blueprint.layout, frame.mask, noise)


def evaluate(blueprint, state, observation, mask):
    action = select_action(blueprint.layout, mask, jnp.zeros(len(blueprint.layout.heads)))
    return action, state.stats.reward_sum + observation.sum()


def check_state(blueprint, state):
    if not 0 <= state.row < blueprint.rows:
        raise ValueError(f"row {state.row} lies outside the table.")


class ToyAgent(BaseAgent[Settings, State]):
    kind = "toy"
    learner = Algorithm(Settings, Blueprint.from_settings, init, step, evaluate, check_state)

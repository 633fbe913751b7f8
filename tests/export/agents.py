"""The spaces and inputs of the `model_free_agent` fixture, and a faster way to build an agent."""

import contextlib

import jax
import numpy as np

from verve_py import Continuous, Discrete
from verve_py.spaces.tree import CompositeSpace, ScalarSpace

NAME_WITH_C_SYNTAX = '*/ #error "no"\n\\\n??/ $name /* é 猫'
SENSORS = CompositeSpace(
    (
        ScalarSpace(Continuous(), NAME_WITH_C_SYNTAX),
        ScalarSpace(Discrete(3), "floor", start=-1),
        ScalarSpace(Continuous(100_000, 100_100), "Far away"),
        ScalarSpace(Continuous(0, 360, circular=True), "far-away"),
    ),
    is_dict=True,
)
ACTIONS = CompositeSpace(
    (
        ScalarSpace(Discrete(3), "z", value_names=("left", "LEFT", NAME_WITH_C_SYNTAX)),
        ScalarSpace(Continuous(-0.1, 0.1), "a"),
        ScalarSpace(Discrete(2), "m", start=5),
    ),
    is_dict=True,
)


def generate_steps(count, seed=0):
    """Yield random (obs, reward) pairs for `SENSORS`."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        obs = [rng.normal(), rng.integers(-1, 2), rng.uniform(1e5, 100_100), rng.uniform(0, 720)]
        yield np.array(obs, np.float32), float(np.float32(rng.normal()))


def flatten_action(action):
    """Return a Python action for `ACTIONS` as the numbers that C writes."""
    return [ACTIONS.parts[0].value_names.index(action["z"]), action["a"], action["m"]]


@contextlib.contextmanager
def disable_xla_optimizations():
    """Compile faster, for an agent that takes few steps. Its shape must be unique in the suite."""
    previous = jax.config.read("jax_disable_most_optimizations")
    jax.config.update("jax_disable_most_optimizations", True)
    try:
        yield
    finally:
        jax.config.update("jax_disable_most_optimizations", previous)

"""One agent of each kind, and an environment that all of them can learn.

Other tests use the same shapes, so the whole suite compiles each of them once. The files in
`saved/` depend on these shapes too.
"""

import functools
import math
import random

import jax
import numpy as np
import pytest

import verve_py as verve
from verve_py import Continuous, Discrete
from verve_py.spaces.tree import ArraySpace, ScalarSpace

SIDES = ["left", "right"]
_VECTOR_SENSORS = ArraySpace((ScalarSpace(Continuous()),) * 4, (4,), "float32")
_GRID_SENSORS = {"x": Discrete(5), "y": Discrete(2)}
_ANGLE_SENSOR = Continuous(-math.pi, math.pi, circular=True)
_IMAGE_SHAPE = (10, 10, 2)


def _create_multi_head_agent(**keywords):
    sensors = [Continuous(-3, 3, circular=True), Discrete(3), Continuous(), Discrete(40)]
    heads = {"z": [*SIDES, *"cdefghij"], "a": Continuous(-2, 2)}
    return verve.Agent(sensors, heads, architecture="model_rl", units=100, **keywords)


_FACTORIES = {
    "curious": functools.partial(
        verve.Agent,
        {"angle": _ANGLE_SENSOR, "altitude": Continuous(), "door": Discrete(3)},
        [*SIDES, "up"],
    ),
    "model-table": functools.partial(
        verve.Agent, Discrete(25), [*SIDES, "up", "down"], architecture="model_rl"
    ),
    "model-heads": _create_multi_head_agent,
    "rl": functools.partial(verve.Agent, _VECTOR_SENSORS, SIDES, architecture="rl"),
    "crowd": lambda **keywords: verve.Crowd(verve.Agent(_VECTOR_SENSORS, SIDES, **keywords), 16),
    "crowd-table": lambda **keywords: verve.Crowd(
        verve.Agent(Discrete(8), SIDES, architecture="rl", **keywords), 2
    ),
    "revising": functools.partial(
        verve.RevisingAgent,
        {"x": Continuous(), "noise": Continuous(-1e6, 1e6), "door": ["shut", "ajar", "open"]},
        SIDES,
        memory=2048,
    ),
    "rainbow": functools.partial(
        verve.RainbowAgent,
        verve.Pixels(*_IMAGE_SHAPE),
        [*SIDES, "up"],
        curious=True,
        width=32,
        capacity=500,
        warm_up=50,
        learning_rate=2e-3,
    ),
    "q-learning": functools.partial(verve.QLearningAgent, _GRID_SENSORS, SIDES),
    "sarsa": functools.partial(verve.SarsaAgent, _GRID_SENSORS, SIDES),
}
KINDS = list(_FACTORIES)
parametrize_kinds = pytest.mark.parametrize("kind", KINDS)


def create_agent(kind, seed=0, **settings):
    """Return an untrained agent, or a `Crowd` for the crowd kinds."""
    return _FACTORIES[kind](seed=seed, **settings)


def unwrap_crowd(agent):
    return agent.agent if isinstance(agent, verve.Crowd) else agent


def get_state_bytes(agent):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(unwrap_crowd(agent).state)]


def get_first_head(action):
    return next(iter(action.values())) if isinstance(action, dict) else action


class Game:
    """A contextual bandit in episodes of three steps. The first sensor encodes the correct side.

    An observation depends only on its step index, through `random.Random.random`, whose sequence
    is the same in every Python version. The files in `saved/` rely on that.
    """

    def __init__(self, agent, step_index=0, reward=1.0):
        """`reward` is for the correct side. Any other action gets 0."""
        self.step_index, self._reward = step_index, reward
        self._sensors = unwrap_crowd(agent).sensors
        self._is_crowd = isinstance(agent, verve.Crowd)
        self._pending_rewards = [0.0] * (agent.size if self._is_crowd else 1)

    def generate_observation(self, step_index):
        """Return (correct action, observation) for `step_index`."""
        sample_uniform = random.Random(step_index).random
        side = int(sample_uniform() < 0.5)
        if len(self._sensors) == math.prod(_IMAGE_SHAPE):
            image = np.zeros(_IMAGE_SHAPE, np.uint8)
            image[4, 2 + 5 * side] = 255
            return SIDES[side], image
        first, *others = (
            int(sample_uniform() * min(spec.size, 2))
            if isinstance(spec, Discrete)
            else sample_uniform() / 2
            for spec in self._sensors.values()
        )
        cue = 2 * first + (side if isinstance(first, int) else 3 * side - 2)
        offsets = [6_371_000 * (name == "altitude") for name in self._sensors]
        return SIDES[side], np.add([cue, *others], offsets).tolist()

    def step(self, agent, **overrides):
        """Call `agent.update` once, with `overrides` for every slot. Return each slot's action."""
        indices = [self.step_index + 100_000 * slot for slot in range(len(self._pending_rewards))]
        sides, observations = zip(*map(self.generate_observation, indices), strict=True)
        rows = [
            {"obs": obs, "reward": reward, "terminated": index % 3 == 2} | overrides
            for index, obs, reward in zip(indices, observations, self._pending_rewards, strict=True)
        ]
        if self._is_crowd:
            columns = {name: [row[name] for row in rows] for name in rows[0]}
            actions = agent.update(columns.pop("obs"), columns.pop("reward"), **columns)
        else:
            actions = [agent.update(**rows[0])]
        matches = map(str.__eq__, map(get_first_head, actions), sides)
        self._pending_rewards = [self._reward * is_correct for is_correct in matches]
        self.step_index += 1
        return actions

    def run_steps(self, agent, step_count):
        return [self.step(agent) for _ in range(step_count)]

    def measure_accuracy(self, agent):
        """Return the frozen policy's fraction of correct actions on 50 held-out observations."""
        samples = map(self.generate_observation, range(10**9, 10**9 + 50))
        return np.mean([get_first_head(agent.act(obs)) == side for side, obs in samples])

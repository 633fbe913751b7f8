"""The toy algorithm in stages. Its learning depends on the order of all calls."""

import dataclasses

import jax.numpy as jnp

from tests.runtime import toy
from verve_py.runtime.algorithm import Preselection, SplitStep
from verve_py.runtime.packing import Stage


def act(blueprint, rates, state, frame, preselection=None):
    next_state, action = toy.step(blueprint, rates, state._replace(table=jnp.zeros(1)), frame)
    work = jnp.array([frame.learning, frame.reward], jnp.float32)
    return next_state._replace(table=state.table), action, work


def preselect(blueprint, rates, state, frame):
    _, action, _ = act(blueprint, rates, state, frame)
    return Preselection(frame.reward > 0.3, action, action)


def learn(blueprint, rates, state, work):
    updated = rates.step_size * state.table + work[1] + state.frame.observation[0]
    return state._replace(table=jnp.where(work[0] > 0, updated, state.table))


def step(blueprint, rates, state, frame):
    state, action, work = act(blueprint, rates, state, frame)
    return learn(blueprint, rates, state, work), action


def override(blueprint, state, action, is_demonstration):
    return state._replace(frame=state.frame._replace(observation=action))


def get_first_stage(name):
    return Stage.LEARN if name == "table" else Stage.PRESELECT


def get_stages(blueprint):
    return SplitStep(preselect, act, (learn,), work_size=2, get_first_stage=get_first_stage)


class UnsplitAgent(toy.ToyAgent):
    learner = dataclasses.replace(toy.ToyAgent.learner, step=step, override=override)


class SplitAgent(toy.ToyAgent):
    learner = dataclasses.replace(UnsplitAgent.learner, split_step=get_stages)

"""Replays recorded episodes to an agent as demonstrations."""

from typing import TYPE_CHECKING, Any

import numpy as np

from verve_py.agent.state import State, replace_fields
from verve_py.inputs.episodes import Parsers, RecordedStep, parse_episodes
from verve_py.runtime.base_agent import get_internals
from verve_py.runtime.runner import Runner

if TYPE_CHECKING:
    from verve_py.agent.agent import Agent

# A replayed step trains one update, which underfits a short recording. It gets this many per step,
# within these totals.
UPDATES_PER_STEP, MIN_UPDATES, MAX_UPDATES = 10, 250, 1000
UPDATES_PER_CALL = 250  # Ctrl-C cannot interrupt a compiled call.


def learn_from_episodes(agent: "Agent", episodes: Any) -> None:
    """Train `agent` on `episodes`. Its own episode in progress continues afterwards."""
    definition, runner, get_lock = get_internals(agent)
    parsers = Parsers(
        definition.observation_parser, definition.action_parser, definition.mask_parser
    )
    steps = parse_episodes(episodes, parsers)
    if not steps:
        return
    with get_lock():
        was_learning, initial_state = agent.learning, runner.get_state()
        try:
            agent.learning = True
            runner.set_state(_leave_episode(initial_state))
            _replay_steps(agent, runner, steps)
            if (approximator := initial_state.learner.approximator) is not None:
                update_count = min(max(UPDATES_PER_STEP * len(steps), MIN_UPDATES), MAX_UPDATES)
                _train_until(agent, runner, int(approximator.update_count) + update_count, steps[0])
        finally:
            agent.learning = was_learning
            runner.set_state(_resume_episode(runner.get_state(), initial_state))


def _replay_steps(agent: "Agent", runner: Runner, steps: list[RecordedStep]) -> None:
    is_first = True
    for step in steps:
        if is_first:
            agent.update(step.observation, mask=step.mask)
        runner.override_action(step.action, True)
        agent.update(
            step.next_observation,
            step.reward,
            terminated=step.terminated,
            truncated=step.ended and not step.terminated,
            dt=step.dt,
            mask=step.next_mask,
        )
        is_first = step.ended


def _train_until(agent: "Agent", runner: Runner, update_count: int, start: RecordedStep) -> None:
    """Train on the replay buffer up to `update_count`, with the imitation prior at full weight."""
    state = runner.get_state()
    assert state.learner.approximator is not None
    missing_count = update_count - int(state.learner.approximator.update_count)
    imitation = replace_fields(state.learner.approximator.imitation, fade_count=np.float32(0))
    runner.set_state(_replace_approximator(state, imitation=imitation))
    for remaining_count in range(missing_count, 0, -UPDATES_PER_CALL):
        credit = np.float32(min(remaining_count, UPDATES_PER_CALL))
        state = _leave_episode(runner.get_state())
        runner.set_state(_replace_approximator(state, update_credit=credit))
        # The first step of an episode records no transition, but spends the update credit.
        agent.update(start.observation, mask=start.mask)


def _leave_episode(state: State) -> State:
    episode = replace_fields(state.episode, in_episode=np.False_, has_decision=np.False_)
    return state._replace(episode=episode)


def _resume_episode(state: State, initial_state: State) -> State:
    """Return `state` with the episode and the update credit of `initial_state`."""
    if (approximator := initial_state.learner.approximator) is not None:
        state = _replace_approximator(state, update_credit=approximator.update_credit)
    # The recordings may have overwritten the episode's last replay row.
    return state._replace(episode=replace_fields(initial_state.episode, replay_index=np.int32(-1)))


def _replace_approximator(state: State, **changes: Any) -> State:
    approximator = replace_fields(state.learner.approximator, **changes)
    return state._replace(learner=state.learner._replace(approximator=approximator))

"""The blocks world's rules, and the paper's result on it."""

import jax
import numpy as np
import pytest

from verve_tasks.blocks_world import BlocksWorld


@pytest.mark.parametrize(("block_count", "state_count", "move_count"), [(3, 13, 30), (4, 73, 240)])
def test_search_finds_every_state_and_the_optimum(block_count, state_count, move_count):
    task, key = BlocksWorld(block_count), np.uint32(0)
    step = jax.jit(task.step)
    queue, visited, legal_count, goal_distances = [(*jax.jit(task.reset)(key), 0)], set(), 0, []
    for state, tick, distance in queue:
        if (arrangement := tuple(state.tolist())) in visited:
            continue
        visited.add(arrangement)
        legal_moves = np.flatnonzero(tick.mask)
        legal_count += len(legal_moves)
        goal_distances += [distance] * bool(tick.terminated)
        queue += [(*step(key, state, np.float32([move])), distance + 1) for move in legal_moves]
    assert (len(visited), legal_count, goal_distances) == (state_count, move_count, [-task.optimum])


def test_block_is_in_place_only_if_its_support_is():
    task, key = BlocksWorld(), np.uint32(0)
    state, _ = task.reset(key)
    for move in ("A onto B", "B onto C"):  # A lies under C, so the first changes nothing.
        state, tick = task.step(key, state, np.float32([task.actions.index(move)]))
    facts = {name for name, holds in zip(task.sensors, tick.observation, strict=True) if holds}
    assert facts == {"B on C", "C on A", "A on table"}
    assert task.text(np.asarray(state)).split() == ["B", "C", "A", "====="]

"""The tower's rules, and a breadth-first search for a path through every floor."""

import gymnasium
import jax
import numpy as np
import pytest

import verve_tasks  # noqa: F401 (It registers the environments.)
from verve_py import RainbowAgent
from verve_py.training.member import AgentConfig, Member
from verve_tasks.studies import tower as study
from verve_tasks.tower import Tower, rooms, rules, view

UP, RIGHT, DOWN, LEFT = range(4)
BATCH_SIZE = 1024  # States that the search expands in one call.

begin_batch = jax.jit(jax.vmap(rules.init_state))
move_batch = jax.jit(jax.vmap(rules.apply_action))


def index_tree(tree, index):
    return jax.tree.map(lambda rows: np.asarray(rows)[index], tree)


def concatenate_trees(trees):
    return jax.tree.map(lambda *rows: np.concatenate(rows), *trees)


def expand_states(states):
    """Return the result of each move from each of `states`, and the index of its parent."""
    parents = np.repeat(np.arange(len(states.floor)), 4)
    actions = np.arange(BATCH_SIZE, dtype=np.int32) % 4
    moved = [
        index_tree(
            move_batch(index_tree(states, np.resize(indices, BATCH_SIZE)), actions)[0],
            slice(len(indices)),
        )
        for indices in np.split(parents, range(BATCH_SIZE, len(parents), BATCH_SIZE))
    ]
    return concatenate_trees(moved), parents


@pytest.fixture(scope="module")
def shortest_paths():
    """Return (floor, length, progress flags) of the shortest path on every floor of 8 towers."""
    seeds, floors = np.indices((8, rooms.FLOOR_COUNT)).reshape(2, -1)
    frontier = jax.device_get(begin_batch(seeds.astype(np.uint32), floors.astype(np.int32) + 1))
    visited, paths, steps = set(), {}, 0
    while len(frontier.floor):
        (after, parents), steps = expand_states(frontier), steps + 1
        before, progress = index_tree(frontier, parents), after.progress
        for index in np.flatnonzero(after.floor > before.floor):
            paths.setdefault(
                (before.seed[index], before.floor[index]),
                (steps, index_tree(before.progress, index)),
            )
        state_keys = np.column_stack(
            [
                after.seed,
                before.floor,
                after.room_index,
                after.position,
                after.room.block,
                *progress[2:],
            ]
        )
        new_indices = []
        for index, state_key in enumerate(map(tuple, state_keys.tolist())):
            if state_key[:2] not in paths and state_key not in visited:
                visited.add(state_key)
                new_indices.append(index)
        frontier = index_tree(after, np.array(new_indices, int))
    return [(floor, steps, progress) for (_, floor), (steps, progress) in paths.items()]


@pytest.mark.slow
def test_every_floor_is_solvable_within_the_time_limit(shortest_paths):
    assert len(shortest_paths) == 8 * rooms.FLOOR_COUNT
    assert max(steps for _, steps, _ in shortest_paths) < rules.MAX_TIME / 3


@pytest.mark.slow
def test_no_shortest_path_skips_the_key_or_the_puzzle(shortest_paths):
    for floor, _, progress in shortest_paths:
        assert (progress.found_key, progress.unlocked) == (floor >= 5,) * 2
        assert progress.solved == (floor >= 10)


def create_room(position, **features):
    """Return a state in an empty room on floor 5, with its exit in the middle of the top wall."""
    state = index_tree(begin_batch(np.zeros(200, np.uint32), np.full(200, 5, np.int32)), 0)
    defaults = dict.fromkeys(["key", "orb", "block", "plate"], rooms.NO_CELL)
    defaults |= {"exit": (0, 3), "pillars": [rooms.NO_CELL] * 2}
    room = state.room._replace(
        **{name: np.array(value) for name, value in (defaults | features).items()}
    )
    return state._replace(room=room, position=np.array(position), time_left=np.int32(100))


def apply_actions(state, *actions):
    rewards = []
    for action in actions:
        batch = jax.tree.map(lambda leaf: np.broadcast_to(leaf, (BATCH_SIZE, *leaf.shape)), state)
        state, reward = index_tree(move_batch(batch, np.full(BATCH_SIZE, action, np.int32)), 0)
        rewards.append(round(float(reward), 3))
    return state, rewards


def test_locked_door_consumes_the_key():
    start = create_room((1, 3), is_locked=True, key=(1, 4))
    state, rewards = apply_actions(start, UP, RIGHT, LEFT)
    assert (state.room_index, state.has_key, rewards) == (0, True, [0, 0.1, 0])
    state, rewards = apply_actions(state, UP)
    assert (state.room_index, state.has_key, rewards) == (1, False, [0.1])


def test_an_orb_and_the_stairs_add_time():
    state, rewards = apply_actions(create_room((2, 3), is_last=True, orb=(1, 3)), UP, UP)
    assert (state.floor, state.time_left, rewards) == (6, 100 - 2 + 15 + 25, [0.1, 1])


def test_the_block_on_its_plate_opens_the_door():
    start = create_room((3, 2), block=(3, 3), plate=(3, 4))
    assert apply_actions(start, UP, UP, RIGHT, UP)[0].room_index == 0
    state, rewards = apply_actions(start, RIGHT, RIGHT, UP, UP, UP)
    assert (state.room_index, rewards) == (1, [0.1, 0, 0, 0, 0.1])


def test_door_is_rewarded_only_once():
    first, _ = apply_actions(create_room((1, 3)), UP)
    return_action = rooms.MOVES.tolist().index((first.room.entrance - first.position).tolist())
    state, _ = apply_actions(
        first._replace(room=first.room._replace(key=rooms.NO_CELL)), return_action
    )
    assert (state.room_index, state.progress.max_room_index) == (0, 1)
    assert apply_actions(state, (return_action + 2) % 4)[1] == [0]


def test_view_is_centred_on_the_player():
    lines = Tower().text(create_room((1, 3), is_locked=True, key=(2, 4))).splitlines()
    assert [line[4:17] for line in lines[5:8]] == [
        "# # # L # # #",
        "# . . @ . . #",
        "# . . . k . #",
    ]
    assert lines[-1].count("=") == view.VIEW_CELLS // 2


@pytest.mark.slow
def test_gymnasium_env_randomises_colours_and_terminates_on_timeout():
    env = gymnasium.make("verve/tower-v0")
    views = [env.reset(seed=seed)[0] for seed in range(5)]
    assert {(image.shape, image.dtype.name) for image in views} == {((36, 36, 3), "uint8")}
    assert len({tuple(image[15, 15]) for image in views}) == 5  # The floor under the player.
    steps = next(count for count in range(1, 999) if env.step(UP)[2])
    assert steps in (200, 215)  # Walking into a wall may pass one orb.


@pytest.mark.slow
def test_study_reports_agents_and_a_scripted_baseline():
    design = AgentConfig.for_task(Tower(), RainbowAgent, study.AGENT_SETTINGS["DQN"])
    state = jax.eval_shape(design.static.init, np.uint32(0))
    assert jax.eval_shape(
        lambda state: study.evaluate_agent(Member(design, state), 4), state
    ).shape == (4,)

    floors = {"DQN": np.array([[[1, 1, 1, 1], [3, 5, 6, 8]]])}
    text = study.build_report([100], np.array([10, 20]), floors).markdown()
    assert "| DQN | 5.50 | 0.50 |" in text
    assert "| Scripted player | 26.00 | 1.00 |" in text

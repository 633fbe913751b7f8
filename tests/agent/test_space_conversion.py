"""The state conversion of `change_spaces`, on random states. No agent is compiled."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest

from verve_py import Agent, Continuous, Discrete
from verve_py.agent import actor_critic, imitation, replay
from verve_py.agent.model import dynamics
from verve_py.agent.settings import Settings
from verve_py.agent.space_change import replay_buffer, table_policy
from verve_py.agent.space_change.conversion import (
    RESTART_COUNT,
    SENSOR_RESTART_COUNT,
    convert_state,
)
from verve_py.agent.space_change.matching import match_spaces
from verve_py.agent.state import init
from verve_py.features.normalization import normalize_vector
from verve_py.features.observation_encoder import MISSING
from verve_py.runtime.definition import AgentDefinition
from verve_py.runtime.packing import get_named_leaves

pytestmark = [
    pytest.mark.slow,
    pytest.mark.unoptimized,
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

SENSORS = {
    "x": Continuous(),
    "angle": Continuous(0, 360, circular=True),
    "door": ["open", "ajar", "shut"],
    "cell": Discrete(30),
}
ACTIONS = {"move": ["left", "stay", "right"], "throttle": Continuous(-1, 1)}
GROWN_SENSORS = {
    "fuel": Continuous(),
    "cell": Discrete(40),
    "door": ["shut", "locked", "open", "ajar"],
    "weather": Discrete(4),
    "angle": Continuous(-90, 270, circular=True),
    "x": Continuous(1000, 1004),
}
GROWN_ACTIONS = {
    "steer": Continuous(-1, 2),
    "throttle": Continuous(-1, 2, resolution=7),
    "fire": ["no", "yes"],
    "move": ["right", "jump", "left", "stay"],
}
ROW_COUNT = 60
DEMONSTRATED_ROWS = [1, 2, 3, 40, 41]


class Subject(NamedTuple):
    definition: AgentDefinition
    state: Any

    @property
    def blueprint(self):
        return self.definition.program.blueprint

    @property
    def approximator(self):
        return self.state.learner.approximator

    def read_transitions(self):
        return replay_buffer.read_transitions(self.blueprint, self.approximator.replay)


def create_definition(sensors, actions):
    return AgentDefinition("agent", Agent.learner, sensors, actions, Settings())


@functools.cache
def create_initial_state(blueprint):
    return jax.device_get(jax.jit(init, static_argnums=0)(blueprint, 0))


def list_observations(count):
    rng = np.random.default_rng(0)
    return [
        {
            "x": rng.uniform(1000, 1004),
            "angle": rng.uniform(0, 200),
            "door": SENSORS["door"][rng.integers(3)],
            "cell": rng.integers(30),
            "fuel": rng.normal(0, 1000),
            "weather": rng.integers(4),
        }
        for _ in range(count)
    ]


def encode_observations(definition):
    parser, encoder = definition.observation_parser, definition.program.blueprint.encoder
    rows = [
        parser.parse({name: obs[name] for name in parser.labels})
        for obs in list_observations(ROW_COUNT + 1)
    ]
    return np.asarray(jax.jit(jax.vmap(encoder.encode_observation))(np.float32(rows)))


def create_subject(*, is_masked=False):
    """Return random networks, and one episode in a replay buffer."""
    definition, rng = create_definition(SENSORS, ACTIONS), np.random.default_rng(1)
    blueprint, vectors = definition.program.blueprint, encode_observations(definition)
    arrays = {
        name: leaf.copy()
        for name, leaf in get_named_leaves(create_initial_state(blueprint)).items()
    }
    for name, leaf in arrays.items():
        if name.endswith((".parameters", ".averaged", ".target", ".mu", ".nu", ".mean_change")):
            leaf[:] = rng.uniform(0 if name.endswith(("nu", "change")) else -0.2, 0.2, leaf.shape)
    state = definition.validate_state(arrays)
    normalizer, _, buffer, _, demonstrations, update_count, _ = state.learner.approximator
    continuous = vectors[:, blueprint.encoder.is_continuous]
    normalizer.mean[:], normalizer.scale[:] = continuous.mean(0), continuous.std(0)
    masks = np.ones((ROW_COUNT + 1, 8))
    masks[np.arange(ROW_COUNT + 1), np.arange(1, ROW_COUNT + 2) % 3] = not is_masked
    steps = np.arange(ROW_COUNT)  # Each row's reward is its index.
    before, after = (vectors[:-1], masks[:-1]), (vectors[1:], masks[1:])
    buffer.rows[:ROW_COUNT] = np.column_stack(
        [*before, steps % 3, steps % 5, steps, *after, 0 * steps, np.full(ROW_COUNT, 0.05)]
    )
    buffer.successors[:ROW_COUNT] = np.minimum(steps + 1, ROW_COUNT - 1)
    buffer.cursor[...] = buffer.size[...] = ROW_COUNT
    demonstrations.indices[:5] = DEMONSTRATED_ROWS
    demonstrations.cursor[...] = demonstrations.size[...] = 5
    update_count[...] = 50_000
    return Subject(definition, state)


def convert_subject(subject, sensors, actions):
    definition = create_definition(sensors, actions)
    change = match_spaces(subject.definition, definition)
    arrays = convert_state(change, Settings(), subject.state, create_initial_state(change.new))
    return Subject(definition, definition.validate_state(arrays))


@functools.partial(jax.jit, static_argnums=0)
def apply_networks(blueprint, approximator, vectors, action_indices):
    normalize = functools.partial(normalize_vector, blueprint.encoder, approximator.normalizer)
    inputs = jax.vmap(normalize)(vectors)
    layers = actor_critic.get_layout(blueprint).codec.unpack(approximator.actor_critic.averaged)
    estimates = actor_critic.apply_network(blueprint, layers, approximator.normalizer, inputs)
    layout = imitation.get_layout(blueprint)
    layers = layout.codec.unpack(approximator.imitation.averaged)
    logits = layout.network.apply({"params": layers}, inputs)
    layout = dynamics.get_layout(blueprint)
    layers = layout.codec.unpack(approximator.planner.model.network.parameters)
    return (
        estimates,
        logits,
        dynamics.apply_network(blueprint, layers, approximator.normalizer, inputs, action_indices),
    )


def compute_outputs(subject, action_index):
    vectors = encode_observations(subject.definition)[:32]
    action_indices = np.tile(np.float32(action_index), (32, 1))
    return jax.device_get(
        apply_networks(subject.blueprint, subject.approximator, vectors, action_indices)
    )


@pytest.fixture(scope="module")
def original():
    return create_subject()


@pytest.fixture(scope="module")
def grown(original):
    return convert_subject(original, GROWN_SENSORS, GROWN_ACTIONS)


assert_close = functools.partial(np.testing.assert_allclose, atol=1e-3)


def test_networks_keep_their_outputs(original, grown):
    old_estimates, old_logits, old_outputs = compute_outputs(original, [2, 3])
    estimates, logits, outputs = compute_outputs(grown, [1, 3, 1, 0])  # right, and throttle 0.5.
    kept = [16, 17, 14, *range(5, 10)]  # left, stay, right, and the levels from -1 to 1.
    assert_close(estimates.values, old_estimates.values)
    assert_close(estimates.advantages[..., kept], old_estimates.advantages)
    assert_close(logits[:, kept], old_logits[:, :8])
    assert_close(outputs.reward, old_outputs.reward)
    assert_close(outputs.change[:, 2], old_outputs.change[:, 0])  # x
    assert not outputs.change[:, 0].any()  # fuel


def test_added_actions_rank_below_the_old_best(grown):
    advantages = compute_outputs(grown, [0] * 4)[0].advantages[:, actor_critic.EXTRINSIC]
    assert (advantages[:, 15] < advantages[:, [14, 16, 17]].max(1)).all()  # jump
    assert (advantages[:, 10:12] < advantages[:, 9:10]).all()  # A throttle above 1.
    heads = grown.blueprint.heads
    action = heads.decode_action(heads.select_greedy(advantages[0], np.ones(18, bool)))
    assert_close(action[np.array([0, 2])], [0, 0])  # No steering, and fire is "no".


def test_added_option_ranks_below_every_option_that_a_mask_may_leave():
    grown = convert_subject(create_subject(is_masked=True), GROWN_SENSORS, GROWN_ACTIONS)
    advantages = compute_outputs(grown, [0] * 4)[0].advantages[:, actor_critic.EXTRINSIC]
    assert (advantages[:, 15] < advantages[:, [14, 16, 17]].min(1)).all()


def test_replay_marks_added_sensors_as_missing(grown):
    transitions, expected = grown.read_transitions(), encode_observations(grown.definition)[:-1]
    is_added = np.isin(np.arange(7), [0, 3])
    assert (transitions.before.vector[:, is_added] == np.float32(MISSING)).all()
    assert_close(transitions.before.vector[:, ~is_added], expected[:, ~is_added])
    # Steering 0 is a third of the way along 5 levels. The move of row 4 is "stay".
    assert_close(transitions.action_index[4], [4 / 3, 4, 0, 3])
    assert grown.approximator.replay.stale_count == ROW_COUNT
    assert grown.approximator.update_count == SENSOR_RESTART_COUNT


def test_missing_values_normalize_to_zero(original):
    vector = jax.numpy.full(5, MISSING, np.float32)
    encoder, normalizer = original.blueprint.encoder, original.approximator.normalizer
    assert not normalize_vector(encoder, normalizer, vector).any()


def test_stale_rows_are_sampled_one_time_in_eight(original):
    buffer = original.approximator.replay
    rows = np.zeros_like(buffer.rows)
    rows[10_000:10_500, 0] = 1
    buffer = buffer._replace(rows=rows, cursor=10_500, size=10_500, stale_count=10_000)
    sample_batch = jax.jit(replay.sample_batch, static_argnums=(0, 2))
    batch = sample_batch(original.blueprint, buffer, 800, 5.0, np.uint32(0))
    assert batch.transition.before.vector[:, 0].mean() == pytest.approx(7 / 8, abs=0.02)


def test_reordering_and_back_restores_the_learned_state(original):
    reordered = convert_subject(
        original,
        {**dict(reversed(SENSORS.items())), "door": ["shut", "open", "ajar"]},
        {"throttle": ACTIONS["throttle"], "move": ["stay", "right", "left"]},
    )
    restored = convert_subject(reordered, SENSORS, ACTIONS)
    for subject in (reordered, restored):
        assert subject.approximator.update_count == 50_000
    outputs = (compute_outputs(subject, [1, 2]) for subject in (restored, original))
    for actual, expected in zip(*map(jax.tree.leaves, outputs), strict=True):
        assert_close(actual[..., :8], expected[..., :8])
    np.testing.assert_array_equal(
        restored.approximator.replay.rows, original.approximator.replay.rows
    )
    for name in ("mu", "nu"):
        actual, expected = (
            actor_critic.get_layout(subject.blueprint).codec.get_views(
                getattr(subject.approximator.actor_critic.online.optimizer, name)
            )
            for subject in (restored, original)
        )
        jax.tree.map(np.testing.assert_array_equal, actual, expected)


def test_removed_option_drops_its_rows_and_cuts_their_links(original):
    reduced = convert_subject(original, {"x": Continuous()}, {"move": ["left", "right"]})
    buffer, ring = reduced.approximator.replay, reduced.approximator.imitation
    steps = reduced.read_transitions().reward
    assert steps.tolist() == [step for step in range(ROW_COUNT) if step % 3 != 1]
    assert steps[buffer.successors[:5]].tolist() == [0, 3, 3, 6, 6]  # Of steps 0, 2, 3, 5 and 6.
    assert steps[ring.indices[: ring.size]].tolist() == [2, 3, 41]
    assert reduced.approximator.update_count == RESTART_COUNT


def test_smaller_capacity_keeps_the_newest_rows_of_a_full_ring():
    subject = create_subject()
    buffer, ring = subject.approximator.replay, subject.approximator.imitation
    capacity = len(buffer.rows)
    buffer.rows[:] = buffer.rows[0]
    buffer.rows[:, 15] = (np.arange(capacity) - 3) % capacity  # The reward numbers the steps.
    buffer.successors[:] = (np.arange(capacity) + 1) % capacity
    buffer.cursor[...], buffer.size[...], buffer.successors[2] = 3, capacity, 2
    ring.indices[:5] = 3, 4, capacity - 1, 0, 2
    changed = convert_subject(subject, {**SENSORS, "rays": [Continuous()] * 70}, ACTIONS)
    buffer, ring = changed.approximator.replay, changed.approximator.imitation
    steps = changed.read_transitions().reward
    assert len(buffer.rows) < capacity
    assert steps.tolist() == list(range(capacity - len(buffer.rows), capacity))
    assert (steps[buffer.successors] == np.minimum(steps + 1, capacity - 1)).all()
    assert (capacity - steps[ring.indices[: ring.size]]).tolist() == [4, 3, 1]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (Discrete(3), [Discrete(3), Discrete(2)], [(0, 0)]),
        ([Discrete(3), Discrete(2)], {"a": Discrete(3), "b": Discrete(2)}, [(0, 0), (1, 1)]),
        ([[Discrete(2)], Discrete(3)], [[Discrete(2)] * 2, Discrete(3)], [(0, 0), (1, 2)]),
        ({"a": Discrete(3), "b": Discrete(2)}, {"b": Discrete(2), "c": Discrete(3)}, [(1, 0)]),
    ],
)
def test_unnamed_sensors_match_by_position(old, new, expected):
    change = match_spaces(create_definition(old, 2), create_definition(new, 2))
    assert [(match.old_index, match.new_index) for match in change.sensors] == expected


def test_converted_table_prefers_demonstrated_then_tried_legal_actions():
    blueprint = create_definition(Discrete(3), Discrete(3)).program.blueprint
    table = create_initial_state(blueprint).learner.table._replace(
        action_values=np.float32([[1, 2, 3]] * 3),
        action_counts=np.float32([[1, 1, 1], [1, 1, 0], [1, 1, 1]]),
        demonstration_counts=np.float32([[2, 0, 0], [0, 0, 0], [0, 0, 0]]),
        action_mask=np.float32([[1, 1, 1], [1, 1, 1], [1, 0, 0]]),
    )
    values, advantages = table_policy._compute_advantages(blueprint, table, margin=0.1)
    assert values.tolist() == [1, 2, 1]
    assert advantages.argmax(1).tolist() == [0, 1, 0]


def test_sensors_that_never_varied_convert_without_a_warning():
    definition = create_definition([Continuous()] * 6, ACTIONS)
    untrained = Subject(definition, create_initial_state(definition.program.blueprint))
    converted = convert_subject(untrained, [Continuous()] * 7, ACTIONS)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(converted.state))

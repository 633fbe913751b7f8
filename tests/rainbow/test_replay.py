"""The replay buffer and its sum tree, against naive versions made of Python lists."""

from functools import partial

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous, Discrete, Layout
from verve_py.rainbow import replay, sum_tree
from verve_py.rainbow.config import StaticConfig
from verve_py.rainbow.learning import compute_importance_weights
from verve_py.rainbow.preprocessing import Observation
from verve_py.rainbow.settings import RainbowSettings

pytestmark = pytest.mark.unoptimized

CAPACITY, RETURN_STEPS, DISCOUNT = 100, 4, 0.5
LAYOUT = Layout((Continuous(0, 255),) * 36, (Discrete(3),), arrays=((0, (6, 6)),))


def create_config(stack_size):
    changes = {"capacity": CAPACITY, "return_steps": RETURN_STEPS, "stack": stack_size}
    return StaticConfig.from_layout(LAYOUT, RainbowSettings(**changes))


@partial(jax.jit, static_argnums=0)
def fill_buffer(config, rewards, endings, frame_count):
    """Frame t shows t, and was reached by action t % 3. Ending 1 terminates, and 2 truncates."""

    def add_frame(t, buffer):
        observation = Observation((jax.numpy.full(36, t),), jax.numpy.zeros(0))
        mask = np.arange(3) != t % 3
        entry = replay.Entry(observation, t % 3, rewards[t], -rewards[t], endings[t] == 1, mask, t)
        return replay.add_entry(config, buffer, entry, ended=endings[t] > 0)

    buffer = jax.lax.fori_loop(0, frame_count, add_frame, replay.init_buffer(config))
    slots = np.arange(CAPACITY)
    batch = replay.build_batch(config, buffer, slots, DISCOUNT)
    return sum_tree.get_priorities(buffer.tree, slots), batch


def build_naive_stack(endings, t, stack_size):
    frames = [t]
    while len(frames) < stack_size and frames[-1] > 0 and not endings[frames[-1] - 1]:
        frames.append(frames[-1] - 1)
    return frames


def get_valid_frames(stacks, slot):
    frames = zip(stacks.images[0], stacks.is_valid, strict=True)
    return [frame[slot, 0] for frame, is_valid in frames if is_valid[slot]]


@pytest.mark.parametrize("stack_size", [1, 3])
@settings(derandomize=True, deadline=None, max_examples=25)
@given(count=st.integers(1, 250), seed=st.integers(0, 999), end_rate=st.sampled_from([0.6, 0.1]))
def test_stacks_and_returns_match_a_list_of_all_frames(stack_size, count, seed, end_rate):
    rng = np.random.default_rng(seed)
    rewards = rng.integers(-8, 9, 250).astype(np.float32)
    endings = rng.choice(3, 250, p=[1 - end_rate, end_rate / 2, end_rate / 2])
    config = create_config(stack_size)
    priorities, batch = jax.device_get(fill_buffer(config, rewards, endings, count))

    oldest = count - CAPACITY + stack_size - 1  # The first whose whole stack is sure to be stored.
    usable = [t for t in range(max(oldest + 1, 0), count - 1) if not endings[t]]
    nonzero_slots = set(np.flatnonzero(priorities)) - {oldest % CAPACITY if oldest >= 0 else None}
    assert nonzero_slots == {t % CAPACITY for t in usable}
    for t in usable + [oldest] * bool(oldest >= 0 and priorities[oldest % CAPACITY]):
        end, total, slot = t, 0.0, t % CAPACITY
        while end - t < RETURN_STEPS and end < count - 1 and not endings[end]:
            total += DISCOUNT ** (end - t) * rewards[end + 1]
            end += 1
        assert (batch.reward[slot], batch.novelty[slot]) == pytest.approx((total, -total))
        assert batch.discount[slot] == pytest.approx(DISCOUNT ** (end - t) * (endings[end] != 1))
        assert batch.action[slot] == (t + 1) % 3
        assert batch.next_action_mask[slot].tolist() == [action != end % 3 for action in range(3)]
        for stacks, newest in ((batch.stacks, t), (batch.next_stacks, end)):
            assert get_valid_frames(stacks, slot) == build_naive_stack(endings, newest, stack_size)


def test_each_frame_is_stored_once_as_bytes():
    buffer = jax.eval_shape(partial(replay.init_buffer, create_config(3)))
    (frames,) = buffer.entries.observation.images
    assert (frames.shape, frames.dtype) == ((CAPACITY, 36), np.uint8)


@jax.jit
def set_and_sample(slot_batches, priority_batches):
    tree = sum_tree.init_tree(5000)  # Three levels.
    for slots, priorities in zip(slot_batches, priority_batches, strict=True):
        tree = sum_tree.set_priorities(tree, slots, priorities)
    return sum_tree.get_total(tree), sum_tree.sample_slots(tree, np.uint32(1), 40_000)


def test_samples_are_proportional_to_priorities():
    rng = np.random.default_rng(0)
    pool = np.append(rng.choice(4990, 20, replace=False), np.arange(4990, 5000))
    slot_batches = np.array([rng.choice(pool, 20, replace=False) for _ in range(3)], np.int32)
    priority_batches = rng.choice(np.float32([0, 0.01, 1, 3, 10]), slot_batches.shape)
    naive = np.zeros(5000)
    for slots, priorities in zip(slot_batches, priority_batches, strict=True):
        naive[slots] = priorities

    total, sampled = set_and_sample(slot_batches, priority_batches)
    expected = len(sampled) * naive / naive.sum()
    assert total == pytest.approx(naive.sum())
    # Within four standard deviations of a count, which for a priority of zero means never.
    assert (abs(np.bincount(sampled, minlength=5000) - expected) <= 4 * np.sqrt(expected)).all()


def test_inconsistent_sums_are_detected():
    slots, priorities = np.array([3, 77]), np.float32([1, 2])
    tree = jax.jit(sum_tree.set_priorities)(sum_tree.init_tree(100), slots, priorities)
    tree = jax.tree.map(np.array, tree)
    assert sum_tree.is_consistent(tree)
    tree[-1][0, 3] = 0
    assert not sum_tree.is_consistent(tree)


def test_importance_weight_halves_at_four_times_the_priority():
    np.testing.assert_allclose(compute_importance_weights(np.float32([2, 8, 32])), [1, 0.5, 0.25])

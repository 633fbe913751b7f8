"""Long actions, waiting and resting are part of a task, whereas stalls and menu screens are not."""

import math
import random

import numpy as np
import pytest

from tests.reliability import kinds

pytestmark = pytest.mark.slow

LEFT, RIGHT = kinds.SIDES
TIMED_KINDS = ["model-table", "curious", "rl", "revising"]
DISCRETE_KINDS = ["model-table", "q-learning", "sarsa", "revising"]


class Player:
    """Plays an agent of any kind in a game with up to 10 cells and two actions."""

    def __init__(self, kind, **settings):
        self.agent, self.kind = kinds.create_agent(kind, **settings), kind
        self.mask = None if kind not in ("model-table", "curious", "rainbow") else kinds.SIDES
        self._rng = random.Random(0)

    def encode_cell(self, cell):
        if self.kind == "model-table":
            return cell
        if self.kind in ("q-learning", "sarsa"):
            return [cell % 5, cell // 5]
        if self.kind == "rainbow":
            return (
                np.broadcast_to(np.arange(10)[:, None] == cell, (10, 10, 2)).astype(np.uint8) * 255
            )
        if self.kind == "curious":  # The noise keeps it from using a table.
            return [self._rng.uniform(-0.1, 0.1), cell, 0]
        return [cell] + [0] * (len(self.agent.sensors) - 1)

    def update(self, cell, reward=0.0, **keywords):
        return self.agent.update(self.encode_cell(cell), reward, **{"mask": self.mask} | keywords)

    def act(self, cell):
        return self.agent.act(self.encode_cell(cell), mask=self.mask)

    def get_value(self, cell):
        return self.agent.value(self.encode_cell(cell))


def run_race(player, step_count, get_shortcut_seconds):
    """The reward is -dt. LEFT reaches the goal at once, and RIGHT in 9 steps of 0.1 s."""
    while player.agent.stats.steps < step_count:
        cell, dt = 0, 0.1
        while cell < 9:
            is_shortcut = player.update(cell, -dt, dt=dt) == LEFT
            cell, dt = (9, get_shortcut_seconds(cell)) if is_shortcut else (cell + 1, 0.1)
        player.update(cell, -dt, dt=dt, terminated=True)


@pytest.mark.parametrize("kind", TIMED_KINDS)
def test_time_cost_of_a_long_action_is_learned(kind):
    run_race(player := Player(kind), 3000, lambda cell: 5.0)
    assert [player.act(cell) for cell in range(9)] == [RIGHT] * 9
    if kind == "model-table":  # The multi-step returns of the others include exploratory actions.
        assert player.get_value(0) == pytest.approx(-0.85, abs=0.25)


@pytest.mark.parametrize("kind", ["model-table", "revising"])
def test_action_that_is_long_in_one_state_is_avoided_only_there(kind):
    run_race(player := Player(kind), 3000, lambda cell: 0.1 if cell == 3 else 5.0)
    assert [player.act(cell) for cell in range(4)] == [RIGHT] * 3 + [LEFT]


@pytest.mark.parametrize("seconds", [0.4, 2.0])
@pytest.mark.parametrize("kind", ["model-table", "curious", "revising"])
def test_long_action_is_discounted_for_its_duration(kind, seconds):
    """LEFT pays 1.5 in `seconds`, and RIGHT pays 1 in 0.1 s."""
    player, rng, reward, dt = Player(kind, horizon=1.0), random.Random(0), 0.0, 0.1
    for _ in range(1500):
        is_long = player.update(rng.randrange(3), reward, dt=dt) == LEFT
        reward, dt = (1.5, seconds) if is_long else (1.0, 0.1)
    assert [player.act(cell) for cell in range(3)] == [RIGHT] * 3
    if kind != "revising":
        assert player.get_value(0) == pytest.approx(1 / (1 - math.exp(-0.1)), rel=0.15)


@pytest.mark.parametrize("kind", ["model-table", "revising"])
def test_frequent_stalls_have_no_time_cost(kind):
    player, rng = Player(kind, horizon=1.0), random.Random(0)
    for frame in range(3000):
        dt = 5.0 if frame > 100 and rng.random() < 0.02 else 0.1
        player.update(frame % 7, -dt, dt=dt)
    # If the stalls were learned, the value would be -1.7.
    assert player.get_value(0) == pytest.approx(-0.1 / (1 - math.exp(-0.1)), rel=0.1)


def test_crowd_learns_the_time_cost_of_a_long_action():
    crowd, dt = kinds.create_agent("crowd-table"), [0.1, 0.1]
    for frame in range(1000):
        actions = crowd.update([frame % 8] * 2, [-seconds for seconds in dt], dt=dt)
        dt = [5.0 if action == LEFT else 0.1 for action in actions]
    assert [crowd.act(cell) for cell in range(8)] == [RIGHT] * 8


def run_wait(player, rng, exit_probability, **keywords):
    """From cell 0, LEFT waits in cell 9 for a random exit. RIGHT takes 8 steps. Both pay 1."""
    cell = 9 if player.update(0, **keywords) == LEFT else 1
    while cell != 8:
        player.update(cell)
        cell = cell + 1 if cell != 9 else 8 if rng.random() < exit_probability else 9
    player.update(cell, 1.0, terminated=True)


@pytest.mark.parametrize("kind", DISCRETE_KINDS)
def test_waiting_state_has_its_true_value(kind):
    settings = (
        {"discount": 0.99, "step_size": 0.02}
        if kind in ("q-learning", "sarsa")
        else {"horizon": 5.0}
    )
    player, rng = Player(kind, **settings), random.Random(0)
    for mask in [[RIGHT]] * 800 + [[RIGHT], [LEFT]] * 60 + [kinds.SIDES] * 50:
        run_wait(player, rng, 0.002, mask=mask)
    assert player.act(0) == RIGHT
    assert player.get_value(9) == pytest.approx(0.002 / (1 - 0.99 * 0.998), abs=0.1)


@pytest.mark.parametrize("kind", ["rl", "rainbow"])
def test_network_learns_from_a_wait_once_it_recurs(kind):
    player, discarded_counts = Player(kind), []
    for _ in range(8):
        for cell in [0, 1, 2, 3, 4, 5, 6] * 5 + [7] + [9] * 100:
            player.update(cell)
        player.update(8, 1.0, terminated=True)
        discarded_counts.append(player.agent.stats.discarded)
    assert discarded_counts[-1] == discarded_counts[3] > 0


@pytest.mark.parametrize("kind", ["rl", "rainbow"])
def test_network_is_not_moved_from_the_best_reward(kind):
    """The reward is 0 in cell 2 and -1 elsewhere. LEFT stays, and RIGHT goes to the next cell."""
    player, cell, cells = Player(kind), 0, []
    for _ in range(2000):
        cell = (cell + (player.update(cell, -float(cell != 2)) == RIGHT)) % 4
        cells.append(cell)
    assert cells[-500:].count(2) > 425


@pytest.mark.parametrize("kind", DISCRETE_KINDS)
def test_agent_rests_at_the_best_reward(kind):
    """The reward is 0 in cell 2 and -1 elsewhere. LEFT stays, and RIGHT goes to the next cell."""
    player, off_target_count = Player(kind), 0
    for episode in range(300):
        cell, has_arrived = 5, False
        if episode == 250:
            discarded_count = player.agent.stats.discarded
        for step in range(60):
            action = player.update(cell, -float(cell != 2), truncated=step == 59)
            cell = (cell + (action == RIGHT)) % 10
            has_arrived |= cell == 2
            off_target_count += episode >= 250 and has_arrived and cell != 2
    if kind == "model-table":  # The others still take epsilon-greedy actions.
        assert off_target_count == 0
    assert player.agent.stats.discarded - discarded_count < 5
    assert player.act(2) == LEFT


@pytest.mark.parametrize("passes_dt", [True, False])
@pytest.mark.parametrize("kind", DISCRETE_KINDS)
def test_menu_with_a_jittering_time_cost_is_idle(kind, passes_dt):
    player, rng = Player(kind), random.Random(0)
    jitter = 0.4 if passes_dt else 0.04
    for frame in range(1000):
        dt = 0.1 * (1 + rng.uniform(-jitter, jitter))
        player.update(min(frame, 500) % 7, -dt, dt=dt if passes_dt else None)
    assert player.agent.stats.discarded >= 495


@pytest.mark.parametrize("kind", DISCRETE_KINDS)
def test_menu_that_recurs_at_random_times_stays_idle(kind):
    player, rng, cell = Player(kind), random.Random(0), 0
    for _ in range(20):
        for _ in range(rng.randrange(200, 400)):
            player.update(cell := (cell + 1) % 7, -1.0)
        for _ in range(100):
            player.update(9, 0.0)
    assert player.agent.stats.discarded >= 20 * 95


@pytest.mark.parametrize("kind", DISCRETE_KINDS)
def test_countdown_at_each_episode_start_stays_idle(kind):
    player = Player(kind)
    for episode in range(20):
        for cell in [0] * 100 * (episode > 0) + [1, 2, 3] * 100:
            player.update(cell, -1.0)
        player.update(4, -1.0, terminated=True)
    assert player.agent.stats.discarded >= 19 * 95

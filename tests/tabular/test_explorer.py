import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tabular.explorer import run_exploration
from verve_py.tabular import MOVES, Cell, Explorer, Slip
from verve_py.tabular.explorer.slip_estimator import SlipEstimator
from verve_tasks import Explore
from verve_tasks.levels import generate_dungeon_map

pytestmark = pytest.mark.slow

UP, DOWN, LEFT, RIGHT = range(4)


def generate_task(seed, free_wall_trap_fractions):
    cells = np.random.default_rng(seed).choice(list("*Op"), (9, 12), p=free_wall_trap_fractions)
    cells[4, 6] = "S"
    return Explore(drawing="\n".join(map("".join, cells)))


def assert_mapped(explorer, task):
    np.testing.assert_array_equal(explorer.cells == Cell.VISITED, task.reachable)
    np.testing.assert_array_equal(explorer.cells == Cell.WALL, task.bordering_walls)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**32 - 1),
    slip=st.sampled_from([0, 0.2, 0.5, Slip(0, 0.1), Slip(0.1, 0.1, 0.1)]),
    report_hits=st.booleans(),
)
def test_random_levels_are_mapped_exactly(seed, slip, report_hits):
    task, explorer = generate_task(seed, [0.7, 0.28, 0.02]), Explorer((9, 12), slip=slip)
    run_exploration(explorer, task.grid, seed, slip=slip, report_hits=report_hits)
    assert_mapped(explorer, task)


@pytest.mark.parametrize(
    "game_slip", [0, 0.6, Slip(0, 0.4), Slip(0.1, 0.1, 0.2)], ids=["none", "high", "right", "back"]
)
def test_default_explorer_maps_game_with_different_slip(game_slip):
    for seed in range(2):
        task, explorer = Explore(drawing=generate_dungeon_map(36, seed)), Explorer((36, 36))
        run_exploration(explorer, task.grid, seed, slip=game_slip)
        assert_mapped(explorer, task)


@pytest.mark.parametrize(
    "drawing", ["OOpOO / S**** / OOOOO", "OOpOO / **S** / OOOOO", "OOpOO / ***** / OOSOO"]
)
def test_default_explorer_passes_trap_in_deterministic_game(drawing):
    # The moves that cannot slip into the trap make progress only by slipping.
    task = Explore(drawing=drawing)
    explorer = Explorer(task.grid.cells.shape)
    start = tuple(np.argwhere(task.grid.cells == "S")[0])
    explorer.update(start, trap=tuple(np.argwhere(task.grid.cells == "p")[0]))
    run_exploration(explorer, task.grid, seed=0, slip=0)
    assert_mapped(explorer, task)


@pytest.mark.parametrize("seed", [5, 8])
def test_default_explorer_passes_trap_in_game_that_slips_to_one_side(seed):
    task, explorer = generate_task(seed, [0.68, 0.26, 0.06]), Explorer((9, 12))
    run_exploration(explorer, task.grid, seed, slip=Slip(left=0, right=0.4))
    assert_mapped(explorer, task)


@pytest.mark.parametrize("move", range(4))
def test_slip_estimate_matches_observed_frequencies(move):
    estimator, game_slip = SlipEstimator(Slip()), Slip(left=0.3, right=0.05, back=0.15)
    outcomes = np.random.default_rng(0).choice(4, 3000, p=game_slip.move_probabilities[move])
    estimates = [estimator.record_move(move, outcome, [True] * 4) for outcome in outcomes.tolist()]
    *_, estimate = filter(None, estimates)
    assert vars(estimate) == pytest.approx(vars(game_slip), abs=0.04)


def test_large_level_takes_under_two_steps_per_cell_and_enters_each_trap_once():
    task, explorer = Explore(size=130, level=7), Explorer((130, 130))
    update_seconds, traps_entered = run_exploration(explorer, task.grid, seed=7)
    assert_mapped(explorer, task)
    assert len(update_seconds) <= 2 * (task.reachable.sum() + task.bordering_walls.sum())
    assert sorted(traps_entered) == sorted(map(tuple, np.argwhere(task.grid.cells == "p").tolist()))


def test_consecutive_slips_do_not_mark_free_cell_as_wall():
    explorer = Explorer((1, 2))
    for _ in range(8):  # Seven slips into the corridor's sides: a probability of 1 in 80,000.
        assert explorer.update((0, 0)) == RIGHT
    assert explorer.cells[0, 1] == Cell.UNKNOWN
    assert explorer.update((0, 1)) is None


def test_one_collision_marks_wall_when_both_sides_are_free():
    explorer = Explorer((2, 3))
    for cell in [(1, 0), (1, 2), (0, 0), (0, 2)]:
        explorer.update(cell)
    assert explorer.update((1, 1)) == UP
    assert explorer.update((1, 1)) is None
    assert explorer.cells[0, 1] == Cell.WALL


def test_blocked_visited_cell_becomes_wall_until_revisited():
    explorer = Explorer((1, 4))
    for column in (2, 1, 0):
        explorer.update((0, column))
    moves = [explorer.update((0, 0)) for _ in range(15)]
    assert (moves[0], moves[-1]) == (RIGHT, None)
    assert explorer.cells[0, 1] == Cell.WALL
    assert explorer.update((0, 1)) == RIGHT


def test_policy_beside_trap_cannot_slip_into_it():
    explorer = Explorer((7, 7))
    for cell in np.ndindex(7, 7):
        if cell not in [(3, 3), (0, 0)]:
            explorer.update(cell)
    explorer.update((6, 6), trap=(3, 3))
    policy = explorer.policy()
    assert [policy[3 + down, 3 + right] for down, right in MOVES] == [UP, DOWN, LEFT, RIGHT]
    assert explorer.text().splitlines()[3][:7] == "***X***"
    assert explorer.text().splitlines()[0][:11] == "+******  +<"


@pytest.mark.parametrize(
    ("position", "report", "message"),
    [
        ((9, 0), {}, r"position must be .* to \(8, 11\)"),
        ((-1, 0), {}, "position"),
        ((0.5, 0), {}, "position"),
        ((np.nan, 0), {}, "position"),
        (3, {}, "position"),
        ((0, 0), {"trap": (0, 12)}, "trap"),
        ((1, 1), {"trap": (1, 1)}, "must differ from hit and trap"),
        ((0, 0), {"trap": (1, 1), "hit": (0, -2)}, "hit"),
    ],
)
def test_invalid_cell_raises_value_error_and_leaves_grid_unchanged(position, report, message):
    explorer = Explorer((9, 12))
    with pytest.raises(ValueError, match=message):
        explorer.update(position, **report)
    assert not explorer.cells.any()


@pytest.mark.parametrize("size", [12, 36, 130])
def test_generated_level_is_connected(size):
    for seed in range(10):
        task = Explore(drawing=generate_dungeon_map(size, seed))
        np.testing.assert_array_equal(task.reachable, np.isin(task.grid.cells, ["*", "S"]))


def test_task_drives_explorer_and_respawns_it_after_trap():
    task = Explore(drawing="S**O* / *p*O* / *****")
    explorer = Explorer((3, 5))
    states = list(task.run_explorer(explorer))
    assert_mapped(explorer, task)
    np.testing.assert_array_equal(states[-1].visited, task.reachable)
    traps_entered = [state for state in states if tuple(state.target_cell) == (1, 1)]
    assert tuple(traps_entered[0].position) == (0, 0)

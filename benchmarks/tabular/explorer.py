"""The explorer against a nearest-frontier baseline, on generated 130x130 levels.

    python -m benchmarks.tabular.explorer [--levels N] [--first-seed N]

The baseline uses the same occupancy grid. It takes a shortest path to the nearest unknown
cell, found by breadth-first search, and keeps its heading in a tie.
"""

import argparse
import time
from collections import deque
from itertools import takewhile

import numpy as np

from benchmarks.harness import FIRST_SEED, print_header, print_row
from verve_py import tabular
from verve_py.tabular.explorer.occupancy import Cell, list_neighbours
from verve_tasks import Explore
from verve_tasks.levels import generate_dungeon_map


class NearestFrontier(tabular.Explorer):
    _grid_version = None  # At the last search.
    _goal_distances = None  # From nearby cells to the goal.

    def _select_move(self, position):
        move_order = sorted(range(4), key=lambda move: move != self._move)
        # On a long path, searching again after every slip would take most of the run.
        if self._grid_version != self._grid.version or self._goal_distances.get(position, 0) < 15:
            cells = self._grid.cells
            unknown = (
                entry
                for entry in self._search_breadth_first(position, move_order)
                if cells.item(entry[0]) == Cell.UNKNOWN
            )
            goal, distance = next(unknown, (None, None))
            if goal is None:
                return None
            nearby = takewhile(
                lambda entry: entry[1] <= distance + 3, self._search_breadth_first(goal, move_order)
            )
            self._goal_distances = {
                cell: steps
                for cell, steps in nearby
                if cell == goal or cells.item(cell) == Cell.VISITED
            }
            self._grid_version = self._grid.version
        return min(
            move_order,
            key=lambda move: self._goal_distances.get(list_neighbours(position)[move], np.inf),
        )

    def _search_breadth_first(self, source, move_order):
        """Yield (cell, distance) in order of distance, expanding only visited cells."""
        queue, seen = deque([(source, 0)]), {source}
        while queue:
            cell, distance = queue.popleft()
            yield cell, distance
            if cell == source or self._grid.cells.item(cell) == Cell.VISITED:
                neighbours = list_neighbours(cell)
                unseen = [neighbours[move] for move in move_order if neighbours[move] not in seen]
                seen.update(unseen)
                queue.extend((neighbour, distance + 1) for neighbour in unseen)


def run_exploration(explorer, level, seed, *, slip=0.2, report_hits=False):
    """Run a game loop. Return each `update`'s CPU seconds, and the traps that were entered."""
    cells, rng = np.pad(level.cells, 1, constant_values="O"), np.random.default_rng(seed)
    start = position = tuple(np.argwhere(level.passable)[level.start].tolist())
    thresholds = tabular.Slip.from_value(slip).move_probabilities.cumsum(axis=1)
    update_seconds, traps_entered, report = [], [], {}
    while len(update_seconds) < 200 * cells.size:
        start_time = time.process_time()
        move = explorer.update(position, **report)
        update_seconds.append(time.process_time() - start_time)
        if move is None:
            return np.array(update_seconds), traps_entered
        down, right = tabular.MOVES[thresholds[move].searchsorted(rng.random())]
        target, report = (position[0] + down, position[1] + right), {}
        symbol = cells[target[0] + 1, target[1] + 1]
        if symbol == "p":
            position, report = start, {"trap": target}
            traps_entered.append(target)
        elif symbol != "O":
            position = target
        elif report_hits:
            report = {"hit": target}
    raise RuntimeError(f"The explorer did not finish in {len(update_seconds):,} steps.")


def measure_explorer(explorer_type, seeds, *, room, report_hits):
    step_ratios, milliseconds, missed_count, false_wall_count, repeated_trap_count = [], [], 0, 0, 0
    for seed in seeds:
        task = Explore(drawing=generate_dungeon_map(130, seed, room))
        explorer = explorer_type(task.grid.cells.shape)
        update_seconds, traps_entered = run_exploration(
            explorer, task.grid, seed, report_hits=report_hits
        )
        missed_count += np.count_nonzero(task.reachable & (explorer.cells != Cell.VISITED))
        false_wall_count += np.count_nonzero(task.grid.passable & (explorer.cells == Cell.WALL))
        repeated_trap_count += len(traps_entered) - len(set(traps_entered))
        step_ratios.append(
            (len(update_seconds) - 1) / (task.reachable.sum() + task.bordering_walls.sum())
        )
        milliseconds.append(1e3 * update_seconds)
    median, p99, worst = np.percentile(np.concatenate(milliseconds), [50, 99, 100])
    print_row(
        room,
        "positions, hits" if report_hits else "positions",
        explorer_type.__name__,
        f"{np.mean(step_ratios):.2f} ({max(step_ratios):.2f})",
        missed_count,
        false_wall_count,
        repeated_trap_count,
        f"{median:.2f} / {p99:.2f} / {worst:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.levels)
    print_header(
        "Room side",
        "The game reports",
        "Explorer",
        "Steps / (free + walls): mean (worst)",
        "Cells missed",
        "False walls",
        "Known traps entered",
        "Step, ms: median / 99% / worst",
    )
    for room, report_hits in ((20, False), (10, False), (10, True)):
        for explorer_type in (tabular.Explorer, NearestFrontier):
            measure_explorer(explorer_type, seeds, room=room, report_hits=report_hits)


if __name__ == "__main__":
    main()

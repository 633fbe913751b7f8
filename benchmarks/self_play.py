"""Self-play on PettingZoo's board games: `python -m benchmarks.self_play GAME`."""

import argparse
import functools
import random
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pettingzoo

import verve_py as verve
from benchmarks import harness
from verve_py.studies import held_out

Board = tuple[int, ...]  # Row by row: 1 for the player to move, -1 for the other, 0 if empty.
Policy = Callable[[Board], int]
GAME_COUNT = 400


class Rules(NamedTuple):
    """A game of making a line. With gravity, an action is a column; without, a cell."""

    rows: int
    columns: int
    line_length: int
    has_gravity: bool

    @property
    def action_count(self) -> int:
        return self.columns if self.has_gravity else self.rows * self.columns

    def list_actions(self, board: Board) -> list[int]:
        return [action for action in range(self.action_count) if not board[action]]

    def apply_action(self, board: Board, action: int) -> tuple[Board, bool]:
        """Return the board from the other player's side, and whether `action` has won."""
        cell = action
        while self.has_gravity and (below := cell + self.columns) < len(board) and not board[below]:
            cell = below
        has_won = any(all(board[other] == 1 for other in line) for line in list_lines(self)[cell])
        return tuple(-1 if index == cell else -mark for index, mark in enumerate(board)), has_won


@functools.cache
def list_lines(rules: Rules) -> dict[int, list[list[int]]]:
    """Return, for each cell, the other cells of each line through it."""
    lines: dict[int, list[list[int]]] = {cell: [] for cell in range(rules.rows * rules.columns)}
    for start in np.ndindex(rules.rows, rules.columns):
        for direction in ((0, 1), (1, 0), (1, 1), (1, -1)):
            points = start + np.outer(range(rules.line_length), direction)
            if ((points >= 0) & (points < (rules.rows, rules.columns))).all():
                cells = (points @ (rules.columns, 1)).tolist()
                for cell in cells:
                    lines[cell].append([other for other in cells if other != cell])
    return lines


TIC_TAC_TOE, CONNECT_FOUR = Rules(3, 3, 3, False), Rules(6, 7, 4, True)


@functools.lru_cache(maxsize=2**16)
def search_actions(rules: Rules, board: Board, depth: int) -> tuple[int, list[int]]:
    """Return the minimax value of `board` within `depth` plies, and all the actions that get it."""
    values = {}
    for action in rules.list_actions(board):
        successor, has_won = rules.apply_action(board, action)
        is_leaf = has_won or depth == 1
        values[action] = (
            int(has_won) if is_leaf else -search_actions(rules, successor, depth - 1)[0]
        )
    best_value = max(values.values(), default=0)
    return best_value, [action for action, value in values.items() if value == best_value]


def create_policy(rules: Rules, agent: Any) -> Policy:
    def select_action(board: Board) -> int:
        marks = np.reshape(board, (rules.rows, rules.columns, 1))
        mask = [not mark for mark in board[: rules.action_count]]
        return agent.act((marks == (1, -1)).astype(np.int8), mask=mask)

    return select_action


def compute_loss_probabilities(policy: Policy) -> tuple[float, float]:
    """Return the exact probability of losing tic-tac-toe to minimax, moving first and second."""
    rules = TIC_TAC_TOE

    @functools.cache
    def evaluate_position(board: Board, is_policy_turn: bool) -> float:
        if all(board):
            return 0.0
        actions = [policy(board)] if is_policy_turn else search_actions(rules, board, 9)[1]
        outcomes = (rules.apply_action(board, action) for action in actions)
        return sum(
            not is_policy_turn if has_won else evaluate_position(successor, not is_policy_turn)
            for successor, has_won in outcomes
        ) / len(actions)

    return evaluate_position((0,) * 9, True), evaluate_position((0,) * 9, False)


def play_connect_four(policy: Policy, depth: int) -> str:
    """Return the results, in alternating seats, against a search. At depth 0 it plays at random."""
    rules, rng, results = CONNECT_FOUR, random.Random(0), Counter[str]()
    for game_index in range(GAME_COUNT):
        board, is_policy_turn, result = (0,) * 42, game_index % 2 == 0, "drawn"
        while actions := rules.list_actions(board):
            if is_policy_turn:
                action = policy(board)
            else:
                action = rng.choice(search_actions(rules, board, depth)[1] if depth else actions)
            board, has_won = rules.apply_action(board, action)
            if has_won:
                result = "won" if is_policy_turn else "lost"
                break
            is_policy_turn = not is_policy_turn
        results[result] += 1
    return ", ".join(f"{results[name] / GAME_COUNT:.1%} {name}" for name in ("won", "lost"))


def score_tic_tac_toe(agent: Any) -> list[str]:
    return [f"{each:.1%}" for each in compute_loss_probabilities(create_policy(TIC_TAC_TOE, agent))]


def score_connect_four(agent: Any) -> list[str]:
    return [play_connect_four(create_policy(CONNECT_FOUR, agent), depth) for depth in (0, 2)]


class Benchmark(NamedTuple):
    env_id: str
    checkpoint_steps: tuple[int, ...]
    score_agent: Callable[[Any], list[str]]
    column_names: tuple[str, ...]


BENCHMARKS = {
    "tic-tac-toe": Benchmark(
        "classic/tictactoe_v3",
        (20_000, 30_000, 40_000, 50_000),
        score_tic_tac_toe,
        ("Lost to minimax, moving first", "Moving second"),
    ),
    "connect-four": Benchmark(
        "classic/connect_four_v3",
        (50_000, 100_000, 200_000, 300_000),
        score_connect_four,
        ("Against random play", "Against a two-ply search"),
    ),
}


def run_benchmark(benchmark: Benchmark, seed: int) -> None:
    pending_steps, start_time = list(benchmark.checkpoint_steps), time.process_time()

    def score_checkpoint(report: Any) -> None:
        if report.steps >= pending_steps[0]:
            scores = benchmark.score_agent(report.agent)
            seconds = f"{time.process_time() - start_time:.0f}"
            harness.print_row(
                seed, f"{pending_steps.pop(0):,}", *scores, f"{report.rating:.0f}", seconds
            )

    env = pettingzoo.make("aec", benchmark.env_id)
    verve.train_self_play(
        env, pending_steps[-1], seed, progress=False, on_game_end=score_checkpoint
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("game", choices=BENCHMARKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=list(held_out(3)))
    arguments = parser.parse_args()
    benchmark = BENCHMARKS[arguments.game]
    harness.print_header("Seed", "Decisions", *benchmark.column_names, "Rating", "CPU s")
    for seed in arguments.seeds:
        run_benchmark(benchmark, seed)


if __name__ == "__main__":
    main()

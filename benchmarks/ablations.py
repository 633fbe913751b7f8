"""What each optional part of the learner adds: `python -m benchmarks.ablations [FILTER ...]`.

A cell is the frozen return of four episodes at each of four checkpoints, as the mean and standard
error over seeds. Each ablation replaces one constant, and so compiles in a process of its own.
"""

import argparse
import math
import statistics
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

from benchmarks.calls import run_in_new_process
from benchmarks.evaluation import Trainer, evaluate_frozen_copy
from benchmarks.harness import create_agent_for_env, print_header, print_row
from benchmarks.learning_tasks import TASKS
from verve_py.studies import held_out

CHECKPOINT_COUNT = 4


class AblationCase(NamedTuple):
    task_name: str
    step_count: int
    seed_count: int


MOUNTAIN_CAR = AblationCase("MountainCar-v0", 2_400, 20)
PENDULUM = AblationCase("Pendulum-v1-three-torques", 1_200, 20)
ACROBOT = AblationCase("Acrobot-v1", 1_000, 20)
DOUBLE_PENDULUM = AblationCase("InvertedDoublePendulum-v5", 4_000, 16)
REACHER = AblationCase("Reacher-v5", 4_000, 6)
FLAPPY = AblationCase("flappy", 3_000, 16)
CATCH = AblationCase("catch", 8_000, 6)
FORAGER = AblationCase("forager", 12_000, 6)


class Ablation(NamedTuple):
    cases: tuple[AblationCase, ...]
    constants: tuple[tuple[str, Any], ...] = ()  # By path in `verve_py`.
    settings: tuple[tuple[str, Any], ...] = ()


ABLATIONS = {
    "The uncertainty cut-off": Ablation(
        (PENDULUM, REACHER), settings=(("uncertainty_limit", 1000),)
    ),
    "Curiosity": Ablation((MOUNTAIN_CAR, ACROBOT), settings=(("curiosity", 0),)),
    "Curiosity's decay as values spread": Ablation(
        (PENDULUM, REACHER), (("agent.exploration.intrinsic_reward.HALVING_SPREAD", 1e9),)
    ),
    "Jumps as an outcome": Ablation((CATCH, FORAGER), (("agent.model.dynamics.JUMP_ERROR", 1e9),)),
    "Noise on rollout starts": Ablation(
        (DOUBLE_PENDULUM, FLAPPY), (("agent.planning.START_NOISE", 0),)
    ),
    "Longer returns for recent steps": Ablation(
        (DOUBLE_PENDULUM, ACROBOT), (("agent.replay.RECENT_RETURN_STEPS", 3),)
    ),
}


def score_seeds(case: AblationCase, ablation: Ablation) -> list[float]:
    (task_name, step_count, seed_count), scores = case, []
    with ExitStack() as stack:
        for path, value in ablation.constants:
            stack.enter_context(mock.patch(f"verve_py.{path}", value))
        if ablation.constants:  # The hash of the source no longer identifies the program.
            stack.enter_context(mock.patch("verve_py.xla.cache._hash_sources", return_value=None))
        stack.enter_context(mock.patch("verve_py.runtime.runner.PREFETCH_DELAY", None))
        env, evaluation_env = (TASKS[task_name].make_env() for _ in range(2))
        for seed in held_out(seed_count):
            agent = create_agent_for_env(env, seed, **dict(ablation.settings))
            trainer, returns = Trainer(env, agent, seed), []
            for index in range(1, CHECKPOINT_COUNT + 1):
                trainer.train_until(step_count * index // CHECKPOINT_COUNT)
                returns += evaluate_frozen_copy(evaluation_env, agent, cutoff=math.inf)
            scores.append(statistics.fmean(returns))
    return scores


@cache
def measure_cell(case: AblationCase, ablation: Ablation) -> str:
    scores = run_in_new_process(score_seeds, case, ablation)
    standard_error = statistics.stdev(scores) / math.sqrt(len(scores))
    return f"{statistics.fmean(scores):,.1f} ± {standard_error:,.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filters", nargs="*", default=[""], help="parts of the ablations' names")
    arguments = parser.parse_args()
    print_header("Part", "Task", "Steps", "Seeds", "With it", "Without it")
    for name, ablation in ABLATIONS.items():
        if any(text.lower() in name.lower() for text in arguments.filters):
            for case in ablation.cases:
                cells = (measure_cell(case, each) for each in (Ablation(()), ablation))
                print_row(name, case.task_name, f"{case.step_count:,}", case.seed_count, *cells)


if __name__ == "__main__":
    main()

from types import SimpleNamespace

import pytest
from gymnasium.spaces import Discrete

from benchmarks import perturbed
from benchmarks.checkpoints import (
    CheckpointLog,
    format_results,
    format_threshold_steps,
    limit_steps,
)
from benchmarks.evaluation import EVALUATION_SEEDS, Task, TrainingEpisode
from benchmarks.games.base import BaseEnv
from benchmarks.harness import Episode, make_return_criterion
from benchmarks.robustness import ShortPathEvaluation


class EchoBandit(BaseEnv):
    """The reward equals the action, so a random policy scores about 50."""

    observation_space, action_space = Discrete(1), Discrete(101)

    def apply_action(self, action):
        return action, True

    def get_observation(self):
        return 0


def run_schedule(actions_by_step, checkpoint_steps):
    log = CheckpointLog(Task(EchoBandit, checkpoint_steps, threshold=90))
    for step, action in actions_by_step.items():
        assert not log.is_finished
        log.evaluate_if_due(SimpleNamespace(update=lambda *_, a=action, **__: a), step)
    assert log.is_finished
    return log.get_result([TrainingEpisode(0, 1, 7), TrainingEpisode(1, step, 9)])


def test_log_scores_first_step_at_or_after_each_checkpoint():
    result = run_schedule({8: 99, 16: 10, 24: 89, 32: 90, 40: 5, 48: 99}, [10, 20, 30, 40, 45])
    # Only an evaluation before the threshold is met can be abandoned after 4 episodes.
    expected = [(16, 10, 4), (24, 89, 20), (32, 90, 20), (40, 5, 20), (48, 99, 20)]
    assert result.checkpoints == expected
    assert (result.threshold_step, result.worst_later_return) == (32, 5)


def test_table_cells_cover_early_late_and_unmet_thresholds():
    schedules = {10: 95, 20: 60}, {10: 0, 20: 95}, {10: 0, 20: 0}
    results = [run_schedule(schedule, [10, 20]) for schedule in schedules]
    assert format_threshold_steps(results, scale=8) == "160 (80 to never; 2/3)"
    assert format_results(results)[:3] == ["60; n/a; n/a", "8", "9"]


@pytest.mark.parametrize(
    ("max_steps", "expected"), [(None, [10, 20]), (99, [10, 20]), (15, [10, 15]), (10, [10])]
)
def test_limit_steps_ends_at_max_steps(max_steps, expected):
    assert limit_steps([10, 20], max_steps) == expected


@pytest.mark.parametrize(("seed", "expected"), [(EVALUATION_SEEDS[0], 12), (100, 300), (None, 300)])
def test_path_length_limit_applies_only_to_evaluation_seeds(seed, expected):
    env = ShortPathEvaluation(perturbed.BlockableMaze())  # Its shortest path has 10 steps.
    env.reset(seed=EVALUATION_SEEDS[1])
    env.reset(seed=seed)
    south = 3
    assert [env.step(south)[3] for _ in range(expected)] == [False] * (expected - 1) + [True]


@pytest.mark.parametrize(("max_steps", "expected"), [(30, 30), (29, float("inf"))])
def test_training_criterion_counts_steps_before_first_passing_window(max_steps, expected):
    episodes = [Episode(total_reward, steps=10) for total_reward in (0, 1, 0, 1, 1, 0)]
    assert make_return_criterion(1, max_steps, window=2).count_steps(episodes) == expected

import argparse

import numpy as np
import pytest
from gymnasium.spaces import Discrete

from benchmarks.evaluation import (
    EVALUATION_SEEDS,
    Task,
    Trainer,
    TrainingEpisode,
    compute_training_returns,
    evaluate_frozen_copy,
    run_task,
)
from benchmarks.games.base import Game
from benchmarks.learning import get_results_path, parse_setting
from benchmarks.learning_report import append_result, load_results, print_report
from benchmarks.learning_tasks import HELD_OUT_TASKS, SMALL_GAMES, TASKS, select_tasks


class EchoGame(Game):
    """Four steps, each rewarded with the action. The mask limits random play to a return of 0."""

    observation_space, action_space, time_limit = Discrete(5), Discrete(26), 4

    def __init__(self):
        super().__init__()
        self.reset_seeds = []

    def reset(self, *, seed=None, options=None):
        self.reset_seeds.append(seed)
        return super().reset(seed=seed)

    def apply_action(self, action):
        return action, False

    def get_observation(self):
        return self.step_count

    def get_info(self):
        return {"dt": 0.5, "action_mask": np.eye(26, dtype=np.int8)[0]}

    @staticmethod
    def get_scripted_action(obs):
        return 25


class FakeAgent:
    """Plays 1 while learning, and when frozen the action scheduled for its trained step count."""

    def __init__(self, schedule):
        self.schedule, self.learning = schedule, True
        self.step_count, self.previous_obs = 0, None

    def update(self, obs, reward, *, terminated=False, truncated=False, dt, mask):
        assert dt == 0.5
        assert mask is not None
        if not truncated:
            assert obs == (0 if self.previous_obs is None else self.previous_obs + 1)
        self.previous_obs = None if terminated or truncated else obs
        self.step_count += self.learning and obs > 0
        return 1 if self.learning else self.schedule[self.step_count]


def run_schedule(schedule, checkpoint_steps, threshold=None):
    return run_task(Task(EchoGame, checkpoint_steps, threshold), lambda _: FakeAgent(schedule), 7)


def test_training_counts_every_step_and_continues_an_episode_after_evaluation():
    training_env, env, agent = EchoGame(), EchoGame(), FakeAgent({6: 3})
    trainer = Trainer(training_env, agent, seed=7)
    trainer.train_until(6)
    assert evaluate_frozen_copy(env, agent) == [12] * 20
    assert (agent.learning, agent.step_count) == (True, 6)
    trainer.train_until(9)
    assert trainer.episodes == [(0, 4, 4), (4, 8, 4)]
    assert training_env.reset_seeds == [7, None, None]
    assert set(env.reset_seeds) == set(EVALUATION_SEEDS)


@pytest.mark.parametrize(("worst_action", "expected"), [(20, False), (19, True), (0, True)])
def test_meeting_the_threshold_switches_to_retention_checkpoints(worst_action, expected):
    schedule = {3: 9, 6: 10, 9: 25, 18: 25, 27: worst_action, 36: 25, 45: 25}
    result = run_schedule(schedule, range(3, 31, 3), threshold=80)
    # The cutoff is 40, so the return of 36 is abandoned. Retention checkpoints never are.
    assert result.checkpoints[:3] == [(3, 36, 4), (6, 40, 20), (9, 100, 20)]
    assert [each.step for each in result.checkpoints[3:]] == [18, 27, 36, 45]
    assert {each.episode_count for each in result.checkpoints[3:]} == {20}
    assert (result.threshold_step, result.worst_later_return) == (9, 4 * worst_action)
    assert result.has_collapsed == expected  # The gain is 100, so under 80 is a collapse.


def test_an_unmet_threshold_stops_at_the_step_limit():
    result = run_schedule({3: 19, 6: 19}, [3, 6], threshold=80)
    assert result.checkpoints == [(3, 76, 20), (6, 76, 20)]
    assert result.threshold_step is None
    assert not result.has_collapsed


def test_a_fixed_step_task_scores_every_checkpoint_and_both_baselines():
    result = run_schedule({5: 0, 10: 20}, [5, 10])
    assert result.checkpoints == [(5, 0, 20), (10, 80, 20)]
    assert (result.random_return, result.scripted_return) == (0, 100)


def test_an_evaluation_seed_is_rejected_for_training():
    with pytest.raises(ValueError, match="reserved for evaluation"):
        run_task(Task(EchoGame, [4]), FakeAgent, EVALUATION_SEEDS[3])


@pytest.mark.parametrize(("step_count", "expected"), [(100, (2, 8)), (120, (18, 9))])
def test_training_returns_cover_the_first_and_last_tenth(step_count, expected):
    rows = [(0, 4, 1), (4, 10, 3), (10, 90, 50), (90, 95, 7), (95, 99, 9)]
    episodes = [TrainingEpisode(*values) for values in rows]
    assert compute_training_returns(episodes, step_count) == expected


def test_the_report_uses_the_latest_result_of_each_selected_seed(tmp_path, capsys):
    path = tmp_path / "learning.jsonl"
    result = run_schedule({4: 0}, [4])
    for name, seed, step, frozen_return in [
        ("tank", 100, 20_000, 0),
        ("tank", 100, 20_000, 60),
        ("tank", 101, 20_000, 90),
        ("tank", 102, 20_000, 70),
        ("tank", 0, 20_000, 99),
        ("snake", 100, 30_000, 10),
    ]:
        append_result(path, name, seed, result._replace(checkpoints=[(step, frozen_return, 20)]))
    collapsed = run_schedule({3: 25, 6: 5, 9: 25, 12: 25, 15: 25}, [3], threshold=80)
    append_result(path, "CartPole-v1", 100, collapsed)
    append_result(path, "CartPole-v1", 101, result)
    print_report(load_results(path, TASKS, range(100, 105)))
    output = capsys.readouterr().out
    assert "| CartPole-v1 | 475 | 6,000 | never (3; never) | 20 (20; n/a) | 100 |" in output
    assert "| tank | 20,000 | 70 (60; 90; 70) | 100 | 70% |" in output
    assert "| Mean of 1 of the 13 small games |  |  |  | 70% |" in output


def test_groups_expand_to_distinct_tasks():
    assert select_tasks(["Racer", "large"]) == ["racer", "shooter", "creature"]
    assert select_tasks(["games"]) == [*SMALL_GAMES, "snake", "station"]
    assert {name for name in TASKS if not TASKS[name].used_for_tuning} == set(HELD_OUT_TASKS)
    with pytest.raises(ValueError, match="Unknown group or task 'pong'"):
        select_tasks(["pong"])


def test_settings_are_typed_and_name_the_results_file():
    settings = dict(map(parse_setting, ["units=64", "architecture=rl"]))
    assert settings == {"units": 64, "architecture": "rl"}
    assert get_results_path(settings).name == "learning-architecture=rl-units=64.jsonl"
    with pytest.raises(argparse.ArgumentTypeError, match="expected name=value"):
        parse_setting("units")

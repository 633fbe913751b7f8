"""Learning runs on grids, noisy sensors and games."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks import games, perturbed
from benchmarks.evaluation import Task, run_task
from benchmarks.harness import (
    collect_episodes,
    compute_mean_return,
    create_agent_for_env,
    generate_episodes,
    make_length_criterion,
    make_return_criterion,
)


def test_learns_long_maze():
    env = perturbed.Maze(2)
    assert (
        make_length_criterion(108, 5000).count_steps(
            generate_episodes(env, create_agent_for_env(env, 0), 0)
        )
        <= 5000
    )


def test_learns_near_optimal_policy_on_stochastic_frozen_lake():
    env = gym.make("FrozenLake-v1")
    collect_episodes(generate_episodes(env, agent := create_agent_for_env(env, 0), 0), 12_000)
    assert (
        perturbed.evaluate_frozen_lake_policy(agent.act)
        > 0.95 * perturbed.compute_frozen_lake_optimum()
    )


def test_adapts_to_blocked_route_with_continuous_sensors():
    env = perturbed.BlockableMaze(continuous=True)
    episodes = generate_episodes(env, create_agent_for_env(env, 0), 0)
    assert make_length_criterion(10, 1500).count_steps(episodes) <= 1500
    env.block_short_path()
    assert make_length_criterion(16, 1500).count_steps(episodes) <= 1500


def test_noise_sensors_are_ignored():
    env = perturbed.NoiseSensors(gym.make("CartPole-v1"))
    episodes = generate_episodes(env, create_agent_for_env(env, 0), 0)
    assert make_return_criterion(400, 4000, window=3).count_steps(episodes) <= 4000


def test_curiosity_is_not_trapped_by_noisy_region():
    env = perturbed.NoisyCorner()
    assert (
        make_length_criterion(40, 10_000).count_steps(
            generate_episodes(env, create_agent_for_env(env, 0), 0)
        )
        <= 10_000
    )


@pytest.mark.parametrize(
    ("game", "min_return"),
    [(games.Driver, 200), (games.GAMES["turret"], 50)],  # A random policy scores 13 and -14.
    ids=["rays", "mixed heads"],
)
def test_learns_game(game, min_return):
    def run_trial(seed):
        env = game()
        episodes = generate_episodes(env, create_agent_for_env(env, seed), seed)
        collect_episodes(episodes, 5000)
        return compute_mean_return(collect_episodes(episodes, 2000))

    # About one seed in forty learns slowly; which one depends on the processor's rounding.
    assert np.median([run_trial(seed) for seed in range(3)]) > min_return


def test_model_free_agent_does_not_converge_prematurely():
    env = gym.make("CartPole-v1")
    episodes = generate_episodes(env, create_agent_for_env(env, 0, architecture="rl"), 0)
    assert (
        make_return_criterion(200, 15_000, window=3).count_steps(episodes) <= 15_000
    )  # A constant action scores 9.


def test_aliased_states_do_not_collapse_the_policy():
    env = games.Snake(discrete=True)
    episodes = generate_episodes(env, create_agent_for_env(env, 0), 0)
    returns = [compute_mean_return(collect_episodes(episodes, 5000)) for _ in range(5)]
    assert min(returns[2:]) >= 10, returns


@pytest.mark.parametrize("name", ["catch", "turret"])
def test_frozen_policy_stays_good_in_game_with_respawns(name):
    task = Task(games.GAMES[name], range(12_000, 20_001, 2_000))
    result = run_task(task, lambda env: create_agent_for_env(env, 100), 100)
    assert min(each.frozen_return for each in result.checkpoints) > 0.75 * result.scripted_return

"""Tests of the peers' harness, which needs PyTorch: `pytest benchmarks/test_peers.py`."""

import pytest

from benchmarks import peers

each_peer = pytest.mark.parametrize("peer_name", peers.PEERS)


@each_peer
def test_run_stops_at_max_steps_and_depends_only_on_seed(peer_name):
    def run_seed(seed):
        result = peers.run_peer(peer_name, "CartPole-v1", seed, max_steps=600)
        return result._replace(cpu_seconds=0)

    result = run_seed(0)
    assert [checkpoint.step for checkpoint in result.checkpoints] == [600]
    assert result == run_seed(0) != run_seed(1)


@each_peer
def test_evaluation_does_not_change_training(peer_name, monkeypatch):
    results = []
    for checkpoint_steps in ([1_400], [200, 1_100, 1_400]):
        monkeypatch.setattr(peers, "CHECKPOINT_STEPS", checkpoint_steps)
        results.append(peers.run_peer(peer_name, "CartPole-v1", 0))
    assert results[0].last_training_return == results[1].last_training_return
    assert results[0].checkpoints[-1] == results[1].checkpoints[-1]


def test_returns_are_unnormalized():
    # PPO normalizes MountainCar, and each of its 16 environments finishes one 200-step episode.
    result = peers.run_peer("PPO", "MountainCar-v0", 0, max_steps=3_200)
    assert result.first_training_return == -200
    # Each step has reward -1, and no policy reaches the goal in under 80 steps.
    _, frozen_return, episode_count = result.checkpoints[-1]
    total_reward = frozen_return * episode_count
    assert total_reward == pytest.approx(round(total_reward))
    assert -200 <= frozen_return <= -80

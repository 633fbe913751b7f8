"""The Gymnasium classic-control tasks, with their return thresholds."""

from typing import NamedTuple

import gymnasium as gym

from benchmarks.perturbed import discretize_torque


class Classic(NamedTuple):
    env_id: str
    threshold: float
    is_discretized: bool = False

    def make_env(self) -> gym.Env:
        env = gym.make(self.env_id)
        return discretize_torque(env) if self.is_discretized else env


CLASSICS = {
    "CartPole-v1": Classic("CartPole-v1", 475),
    "MountainCar-v0": Classic("MountainCar-v0", -110),
    "Pendulum-v1, three torques": Classic("Pendulum-v1", -200, is_discretized=True),
    "Acrobot-v1": Classic("Acrobot-v1", -100),
    "Pendulum-v1, continuous": Classic("Pendulum-v1", -200),
    "MountainCarContinuous-v0": Classic("MountainCarContinuous-v0", 90),
}

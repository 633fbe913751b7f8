"""CPU time per decision, and state size: `python -m benchmarks.decision_cost [BASELINE]`.

BASELINE is a directory with another copy of `verve_py`, such as a release's checkout. Each case
runs in a new process, first with this copy and then with that one.
"""

import os
import subprocess
import sys
import time

import gymnasium as gym
import jax

from benchmarks import games, perturbed
from benchmarks.evaluation import Trainer
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row

WARM_UP_STEPS, TIMED_STEPS = 1_500, 2_000
CASES = {
    "CartPole-v1": lambda: gym.make("CartPole-v1"),
    "LunarLander-v3": lambda: gym.make("LunarLander-v3"),
    "shooter": games.LARGE_GAMES["shooter"],
    "CartPole-v1 with 28 noise sensors": lambda: perturbed.NoiseSensors(
        gym.make("CartPole-v1"), 28
    ),
}


class TimedAgent:
    def __init__(self, agent) -> None:
        self.agent, self.cpu_seconds = agent, 0.0

    def update(self, *arguments, **keywords):
        start_time = time.process_time()
        action = self.agent.update(*arguments, **keywords)
        self.cpu_seconds += time.process_time() - start_time
        return action


def print_measurement(name: str) -> None:
    """Print the microseconds per decision and the megabytes of state."""
    env = CASES[name]()
    timed = TimedAgent(create_agent_for_env(env, FIRST_SEED))
    trainer = Trainer(env, timed, FIRST_SEED)
    trainer.train_until(WARM_UP_STEPS)
    timed.cpu_seconds = 0.0
    trainer.train_until(WARM_UP_STEPS + TIMED_STEPS)
    byte_count = sum(leaf.nbytes for leaf in jax.tree.leaves(timed.agent.state))
    print(1e6 * timed.cpu_seconds / TIMED_STEPS, byte_count / 1e6)


def measure_copy(name: str, directory: str) -> list[float]:
    code = f"from {__spec__.name} import print_measurement; print_measurement({name!r})"
    variables = {"PYTHONPATH": f"{directory}{os.pathsep}.", "VERVE_WORKER_THREADS": "0"}
    output = subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ | variables)
    return list(map(float, output.split()))


def main(baseline_directories: list[str]) -> None:
    print_header("Task", "State, MB", "CPU µs per decision", *baseline_directories)
    for name in CASES:
        microseconds, megabytes = measure_copy(name, ".")
        baselines = (measure_copy(name, directory)[0] for directory in baseline_directories)
        cells = (f"{each:,.0f} ({microseconds / each:.1f}x)" for each in baselines)
        print_row(name, f"{megabytes:.1f}", f"{microseconds:,.0f}", *cells)


if __name__ == "__main__":
    main(sys.argv[1:])

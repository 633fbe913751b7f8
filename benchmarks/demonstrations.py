"""Learning from demonstrations: `python -m benchmarks.demonstrations [TASK ...]`.

Every figure is a frozen return (`benchmarks.evaluation`), as a fraction of the demonstrator's gain
over random play.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

from benchmarks import games
from benchmarks.evaluation import Trainer, evaluate_frozen_copy, generate_returns
from benchmarks.harness import FIRST_SEED, create_agent_for_env, print_header, print_row

TASKS = {"LunarLander-v3": partial(gym.make, "LunarLander-v3"), **games.LARGE_GAMES}
DEMONSTRATED_STEPS = (2_000, 6_000)
NOISY_EPSILON = 0.3

Policy = Callable[[Any, Any], Any]  # (observation, action mask) -> action


class OverriddenAgent:
    """Applies the actions of `policy` in place of those of `agent`, unless `policy` is None."""

    def __init__(self, agent: Any, policy: Policy | None, *, demonstration: bool) -> None:
        self.agent, self.policy, self.demonstration = agent, policy, demonstration

    def update(self, obs: Any, reward: float, **keywords: Any) -> Any:
        action = self.agent.update(obs, reward, **keywords)
        if self.policy is not None:
            action = self.policy(obs, keywords["mask"])
            self.agent.override_action(action, demonstration=self.demonstration)
        return action


def create_policy(env: gym.Env, epsilon: float, seed: int) -> Policy:
    """Return the scripted player of `env`, acting at random with probability `epsilon`."""
    select_action = getattr(env, "get_scripted_action", None) or partial(heuristic, env)
    rng = np.random.default_rng(seed)
    env.action_space.seed(seed)
    return lambda obs, mask: (
        env.action_space.sample(mask) if rng.random() < epsilon else select_action(obs)
    )


def evaluate_script(env: gym.Env, epsilon: float) -> float:
    policy = create_policy(env, epsilon, seed=0)
    return statistics.fmean(generate_returns(env, lambda obs, *_, mask, **__: policy(obs, mask)))


def run_seed(make_env: Callable[[], gym.Env], seed: int, own_steps: int) -> list[float]:
    """Return the frozen returns, in the order of the table's columns."""
    evaluation_env, returns = make_env(), []
    for epsilon, checkpoint_steps in (
        (0, DEMONSTRATED_STEPS),
        (NOISY_EPSILON, DEMONSTRATED_STEPS[-1:]),
    ):
        env = make_env()
        agent, policy = create_agent_for_env(env, seed), create_policy(env, epsilon, seed)
        player = OverriddenAgent(agent, policy, demonstration=True)
        trainer = Trainer(env, player, seed)
        for step in (*checkpoint_steps, DEMONSTRATED_STEPS[-1] + own_steps):
            player.policy = policy if step in checkpoint_steps else None
            trainer.train_until(step)
            returns.append(statistics.fmean(evaluate_frozen_copy(evaluation_env, agent)))
    return returns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=f"from: {', '.join(TASKS)}")
    parser.add_argument("--seeds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--own-steps", type=int, default=10_000, help="default: %(default)s")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"unknown tasks {sorted(unknown)}; choose from {', '.join(TASKS)}")

    own_play = f"Then {arguments.own_steps:,} of its own"
    print_header(
        "Task",
        *(f"{steps:,} demonstrated steps" for steps in DEMONSTRATED_STEPS),
        own_play,
        f"{DEMONSTRATED_STEPS[-1]:,} steps, {NOISY_EPSILON:.0%} of them random",
        own_play,
        "That demonstrator",
    )
    for name in arguments.tasks or TASKS:
        script, noisy, random = (
            evaluate_script(TASKS[name](), each) for each in (0, NOISY_EPSILON, 1)
        )
        seeds = range(FIRST_SEED, FIRST_SEED + arguments.seeds)
        returns = np.array([run_seed(TASKS[name], seed, arguments.own_steps) for seed in seeds])
        cells = map(format_fractions, (returns.T - random) / (script - random))
        print_row(name, *cells, f"{(noisy - random) / (script - random):.0%}")


def format_fractions(fractions: np.ndarray) -> str:
    return f"{np.median(fractions):.0%} ({'; '.join(f'{100 * each:.0f}' for each in fractions)})"


if __name__ == "__main__":
    main()

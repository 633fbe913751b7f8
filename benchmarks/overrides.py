"""What a trained agent keeps after overridden steps: `python -m benchmarks.overrides [TASK ...]`.

A cell is the frozen return afterwards, as a fraction of the earlier gain over random play. Each
override is followed by the agent's own play, which shows any delayed loss.
"""

import copy
import statistics

import numpy as np

from benchmarks.demonstrations import OverriddenAgent, create_policy, format_fractions
from benchmarks.evaluation import Trainer, evaluate_frozen_copy, score_random_player
from benchmarks.harness import print_header, print_row
from benchmarks.learning_tasks import TASKS
from benchmarks.skill_level import load_or_train_agent, parse_arguments

OVERRIDDEN_STEPS, OWN_STEPS = 3_000, 1_000


def measure_retention(name: str, seed: int, directory) -> list[float]:
    with TASKS[name].make_env() as env, TASKS[name].make_env() as evaluation_env:
        trained = load_or_train_agent(name, env, seed, directory)
        trained.update(env.reset()[0], truncated=True)
        random_return = score_random_player(evaluation_env)
        random_policy = create_policy(env, 1, seed)
        constant_action = env.action_space.sample()

        def measure_gain(agent) -> float:
            return statistics.fmean(evaluate_frozen_copy(evaluation_env, agent)) - random_return

        before, after = measure_gain(trained), []
        for policy in (random_policy, lambda *_: constant_action):
            player = OverriddenAgent(copy.deepcopy(trained), policy, demonstration=False)
            trainer = Trainer(env, player, seed + 1000)
            for step in (OVERRIDDEN_STEPS, OVERRIDDEN_STEPS + OWN_STEPS):
                trainer.train_until(step)
                after.append(measure_gain(player.agent))
                player.policy = None
    return [gain / before for gain in after]


def main() -> None:
    arguments = parse_arguments(__doc__)
    own_play = f"Then {OWN_STEPS:,} of its own"
    print_header("Task", "Random actions", own_play, "One constant action", own_play)
    for name in arguments.tasks:
        rows = [
            measure_retention(name, seed, arguments.agent_directory) for seed in arguments.seeds
        ]
        print_row(name, *map(format_fractions, np.array(rows).T))


if __name__ == "__main__":
    main()

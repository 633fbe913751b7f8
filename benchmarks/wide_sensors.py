"""Learning and cost with very many inputs: `python -m benchmarks.wide_sensors`."""

import argparse
import statistics
import time

from benchmarks import evaluation, harness
from benchmarks.games import Driver
from verve_py.studies import held_out

TIMED_STEPS = 500


def report_learning(ray_count: int, checkpoint_steps: list[int], seeds: range) -> None:
    scripted_return = evaluation.score_scripted_player(Driver(ray_count))
    harness.print_header("Rays", "Seed", "Steps", "Frozen return", "Fraction of the script's")
    for seed in seeds:
        env = Driver(ray_count)
        agent = harness.create_agent_for_env(env, seed)
        trainer = evaluation.Trainer(env, agent, seed)
        for step in checkpoint_steps:
            trainer.train_until(step)
            returns = evaluation.evaluate_frozen_copy(Driver(ray_count), agent)
            mean_return = statistics.fmean(returns)
            fraction = f"{mean_return / scripted_return:.0%}"
            harness.print_row(ray_count, seed, f"{step:,}", f"{mean_return:.0f}", fraction)


def report_cost(ray_counts: list[int]) -> None:
    """Time building, which compiles unless the program is cached, and `update` without the game."""
    harness.print_header("Rays", "Build, CPU s", "`update`, CPU ms", "`act`, CPU ms")
    for ray_count in ray_counts:
        env, start_time = Driver(ray_count), time.process_time()
        agent = harness.create_agent_for_env(env, 0)
        build_seconds = time.process_time() - start_time
        observations = [env.reset(seed=seed)[0] for seed in range(TIMED_STEPS)]
        milliseconds = []
        for call in (agent.update, agent.act):
            start_time = time.process_time()
            for observation in observations:
                call(observation)
            milliseconds.append(f"{1000 * (time.process_time() - start_time) / TIMED_STEPS:.2f}")
        harness.print_row(ray_count, f"{build_seconds:.0f}", *milliseconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", choices=["learning", "cost"])
    parser.add_argument("--rays", type=int, nargs="+", default=[750])
    parser.add_argument("--steps", type=int, nargs="+", default=[6000])
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.report == "cost":
        report_cost(arguments.rays)
        return
    for ray_count in arguments.rays:
        report_learning(ray_count, arguments.steps, held_out(arguments.seeds))


if __name__ == "__main__":
    main()

"""The blocks world of Bloch and Laird's Heuristic Value Function Revision (2012)."""

from collections.abc import Sequence

import jax

from verve_py import train
from verve_py.studies import Report, held_out, summary
from verve_py.training.member import Member
from verve_tasks.blocks_world import BlocksWorld

_LABELS = {
    "evidence": "evidence (default)",
    "variance": "variance (the paper's)",
    "influence": "variance x influence",
    "none": "no revision",
}
_PAPER_EPISODES = 50
_CHECKPOINT_COUNT = 20


def study(seeds: Sequence[int] = held_out(50), *, quick: bool = False) -> Report:
    """Does adding rules at tie impasses solve a blocks world that one rule per move cannot?"""
    block_counts, criteria = ((3,), ["evidence", "none"]) if quick else ((3, 4), list(_LABELS))
    report, rows = Report("Value function revision", seeds, rows=len(block_counts), columns=3), []
    for blocks in block_counts:
        task, episodes = BlocksWorld(blocks), 2 * _PAPER_EPISODES * (blocks - 2)
        population = train(
            task,
            "revising",
            seeds=seeds,
            episodes=_PAPER_EPISODES if quick else episodes,
            every=_PAPER_EPISODES // 2 if quick else episodes // _CHECKPOINT_COUNT,
            tests=1,
            measure=_get_rule_count,
            criterion=criteria,
            # Below the defaults, so that all agents fit in memory. Neither limit is reached.
            capacity=256,
            memory=episodes * (task.time_limit + 1),
        )
        is_optimal = population.test_returns[..., 0] == task.optimum
        is_optimal_early = is_optimal[..., population.checkpoints == _PAPER_EPISODES]
        title = f"{blocks} blocks"
        return_panel = report.panel(title, x="episode", y="return while exploring")
        greedy_panel = report.panel(title, x="episode", y="share with an optimal greedy policy")
        rule_panel = report.panel(title, x="episode", y="rules", log=True)
        return_panel.level("", task.optimum)
        for index, name in enumerate(criteria):
            return_panel.curve(_LABELS[name], population.returns[index])
            greedy_panel.curve(_LABELS[name], is_optimal[index], population.checkpoints)
            rule_panel.curve(_LABELS[name], population.measures[index], population.checkpoints)
            rows.append(
                (
                    blocks,
                    _LABELS[name],
                    f"{is_optimal_early[index].sum()} of {len(seeds)}",
                    f"{is_optimal[index, :, -1].sum()} at episode {population.checkpoints[-1]}",
                    summary(population.measures[index, :, -1], 0),
                )
            )
    headings = "Optimal at episode 50", "At the last", "Rules at the end"
    report.table(["Blocks", "Criterion", *headings], rows)
    return report


def _get_rule_count(member: Member) -> jax.Array:
    rule_count: jax.Array = member.stats.rules
    return rule_count

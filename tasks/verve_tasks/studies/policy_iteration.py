"""The iteration count of policy iteration, from Ganzhorn and de Beaumont (2004)."""

from collections.abc import Callable, Sequence

import numpy as np

from verve_py import tabular
from verve_py.studies import Report, held_out, summary
from verve_tasks import Grid4x3

_SOLVERS: dict[str, Callable[..., tabular.Solution]] = {
    "Modified policy iteration": tabular.modified_policy_iteration,
    "Policy iteration": tabular.policy_iteration,
}


def study(seeds: Sequence[int] = held_out(5_000), *, quick: bool = False) -> Report:
    """How many iterations does policy iteration take on the 4x3 world, from a random policy?"""
    mdp = Grid4x3().mdp
    initial_policies = [
        np.random.default_rng(seed).integers(4, size=mdp.num_states) for seed in seeds
    ]
    iterations = {
        name: np.array(
            [solver(mdp, initial_policy=policy).iterations for policy in initial_policies]
        )
        for name, solver in _SOLVERS.items()
    }
    counts = np.arange(
        min(map(np.min, iterations.values())), max(map(np.max, iterations.values())) + 1
    )

    report, rows = Report("Rounds on the 4x3 world", seeds, columns=2), []
    for name, samples in iterations.items():
        panel = report.panel(name, x="rounds", y="share of starting policies")
        panel.bars(name, samples[:, None] == counts, counts)
        panel.axes.set_xticks(counts)
        rows.append((name, summary(samples), samples.min(), samples.max()))

    report.say(
        "Each seed samples an initial policy. The solver first redirects any state that would "
        "never terminate. A round is one iteration, and the last, unchanged one is counted. Value "
        f"iteration needs {tabular.value_iteration(mdp).iterations} sweeps to prove the same "
        "tolerance of 0.000001."
    )
    report.table(["Method", "Rounds", "Fewest", "Most"], rows)
    return report

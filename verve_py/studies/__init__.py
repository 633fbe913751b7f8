"""A study is a function that runs an experiment over many seeds and returns a `Report`.

    def study(seeds: Sequence[int] = held_out(10), *, quick: bool = False) -> Report:
        '''A one-line research question. `verve study` lists it.'''
        population = verve_py.train("pendulum", seeds=seeds, episodes=2 if quick else 30)
        report = Report("Pendulum swing-up", seeds)
        report.panel("Learning", x="episode", y="return").curve("agent", population.returns)
        report.table(["Last return"], [[summary(population.returns[:, -1])]])
        return report

Register it in the entry-point group `verve.studies`. `verve study NAME` then calls it and writes
the figure as NAME.png, every point of it as NAME.csv, and the text and tables as NAME.md.

A study writes no files and prints nothing. `quick` selects the smallest run that still fills
every panel, for tests. A study must accept any positive number of seeds.
"""

from verve_py.studies.report import Panel, Report
from verve_py.studies.statistics import held_out, interval, median_reached, summary

__all__ = ["Panel", "Report", "held_out", "interval", "median_reached", "summary"]

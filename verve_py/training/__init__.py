"""Training inside compiled code: `Run` for one agent, and `verve_py.train` for a population."""

from verve_py.training.loop import Player
from verve_py.training.run import Episode, Run, random_run

__all__ = ["Episode", "Player", "Run", "random_run"]

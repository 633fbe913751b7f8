"""A tower of procedurally generated floors, after Obstacle Tower (Juliani et al. 2019).

It uses that game's rules on a small grid. It is not Unity's game, and scores are not comparable.
"""

from verve_tasks.tower.task import Tower

__all__ = ["Tower"]

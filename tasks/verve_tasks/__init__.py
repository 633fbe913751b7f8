"""The bundled tasks. Most reproduce those of Tyler Streeter's Verve, with its constants.

Importing this package registers every installed task with Gymnasium, as `verve/NAME-v0`.
"""

from verve_tasks.bandit import Bandit
from verve_tasks.blocks_world import BlocksWorld
from verve_tasks.cart_pole import CartPole
from verve_tasks.curiosity import Curiosity
from verve_tasks.environment import TaskEnv, register_environments
from verve_tasks.explore import Explore
from verve_tasks.finite import Grid4x3
from verve_tasks.flag_maze import FlagMaze
from verve_tasks.hot_plate import HotPlate, HotPlate2D, SignaledHotPlate, SignaledHotPlate2D
from verve_tasks.maze import Maze, Maze1, Maze2
from verve_tasks.maze_parser import MazeError
from verve_tasks.pendulum import Pendulum
from verve_tasks.sequence import Sequence
from verve_tasks.tower import Tower

__all__ = [
    "Bandit",
    "BlocksWorld",
    "CartPole",
    "Curiosity",
    "Explore",
    "FlagMaze",
    "Grid4x3",
    "HotPlate",
    "HotPlate2D",
    "Maze",
    "Maze1",
    "Maze2",
    "MazeError",
    "Pendulum",
    "Sequence",
    "SignaledHotPlate",
    "SignaledHotPlate2D",
    "TaskEnv",
    "Tower",
]

register_environments()

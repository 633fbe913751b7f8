"""Small games in unnormalized units, each with a scripted policy as its baseline.

`GAMES` has two games of each of five genres. `Driver` tests many sensors, and `Tank` several action
heads, and `Station` actions that work only at a target. `LARGE_GAMES` have 16 or 17 sensors and
three heads each.
"""

from benchmarks.games.base import Game, evaluate_policy
from benchmarks.games.creature import Creature
from benchmarks.games.driver import Driver
from benchmarks.games.pursuit import Chase, Flee
from benchmarks.games.quests import KeyDoor, Rooms
from benchmarks.games.racer import Racer
from benchmarks.games.shooter import Shooter
from benchmarks.games.snake import Snake
from benchmarks.games.station import Station
from benchmarks.games.steering import Boat, Tank, Turret
from benchmarks.games.survival import Campfire, Forager
from benchmarks.games.timing import Catch, Flappy

__all__ = ["GAMES", "LARGE_GAMES", "Driver", "Game", "Snake", "Station", "Tank", "evaluate_policy"]

GAMES: dict[str, type[Game]] = {
    "forager": Forager,
    "campfire": Campfire,
    "chase": Chase,
    "flee": Flee,
    "turret": Turret,
    "boat": Boat,
    "flappy": Flappy,
    "catch": Catch,
    "key_door": KeyDoor,
    "rooms": Rooms,
}
LARGE_GAMES: dict[str, type[Game]] = {"shooter": Shooter, "racer": Racer, "creature": Creature}

"""A top-down arena shooter with ammunition and cooldowns. Angles are in degrees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Dict, Discrete

from benchmarks.games.base import (
    Game,
    action_to_vector,
    clamp,
    compute_bearing,
    make_array,
    make_box,
    normalize_vector,
    polar_to_vector,
)

ARENA_RADIUS = 20  # Metres.
PLAYER_SPEED = 0.6  # Metres per step.
TURN_RATE = 20  # Degrees per step.
GUN_RANGE, GUN_HALF_ANGLE, GUN_COOLDOWN = 14, 12, 3
SHOCKWAVE_RADIUS, SHOCKWAVE_COOLDOWN = 5, 50
MAX_AMMO, CRATE_AMMO = 20, 10
ENEMY_COUNT, ENEMY_HEALTH, ENEMY_DAMAGE = 3, 2, 5


@dataclass(slots=True)
class Enemy:
    position: complex
    speed: float
    health: int = ENEMY_HEALTH


class Shooter(Game):
    """Shoot three respawning melee enemies, and collect crates before the ammunition runs out.

    Rewards: 1 per hit, 5 per kill, 1 per crate, -0.1 per health point lost and -10 on death.
    The shockwave needs no ammunition, and knocks nearby enemies back without damaging them.
    """

    HOLD, FIRE, SHOCKWAVE = range(3)
    observation_space = make_box(
        *[(-180, 180), (0, 41), (0, ENEMY_HEALTH)] * ENEMY_COUNT,  # Bearing, distance, health.
        *[(-180, 180), (0, 41)] * 2,  # Bearing and distance of the crate and the arena's centre.
        (0, 100),  # Health.
        (0, MAX_AMMO),
        (0, GUN_COOLDOWN),
        (0, SHOCKWAVE_COOLDOWN),
    )
    # `move` is (forward, left), relative to the heading.
    action_space = Dict(move=make_box((-1, 1), (-1, 1)), turn=make_box((-1, 1)), weapon=Discrete(3))
    time_limit = 400

    def reset_state(self) -> None:
        self.player, self.heading = self.sample_offset(0, 5), self.rng.uniform(-180, 180)
        self.health, self.ammo = 100, CRATE_AMMO
        self.gun_cooldown = self.shockwave_cooldown = 0
        self.crate = self.sample_offset(4, 16)
        self.enemies = [self._spawn_enemy() for _ in range(ENEMY_COUNT)]

    def _spawn_enemy(self) -> Enemy:
        while True:
            position = self.sample_offset(ARENA_RADIUS, ARENA_RADIUS)
            if abs(position - self.player) > 10:
                return Enemy(position, self.rng.uniform(0.25, 0.45))

    def apply_action(self, action: dict[str, Any]) -> tuple[float, bool]:
        reward = self._use_weapon(int(action["weapon"]))
        self.heading += TURN_RATE * clamp(action["turn"][0])
        move = _limit_length(action_to_vector(action["move"]), 1) * polar_to_vector(
            self.heading, PLAYER_SPEED
        )
        self.player = _limit_length(self.player + move, ARENA_RADIUS)
        if abs(self.crate - self.player) < 2:
            self.ammo, self.crate = min(self.ammo + CRATE_AMMO, MAX_AMMO), self.sample_offset(4, 16)
            reward += 1
        for enemy in self.enemies:
            offset = self.player - enemy.position
            if abs(offset) > 1.5:
                enemy.position += enemy.speed * normalize_vector(offset)
            elif self.health:
                self.health -= ENEMY_DAMAGE
                reward -= 0.1 * ENEMY_DAMAGE
        return (reward, False) if self.health else (reward - 10, True)

    def _use_weapon(self, weapon: int) -> float:
        self.gun_cooldown = max(self.gun_cooldown - 1, 0)
        self.shockwave_cooldown = max(self.shockwave_cooldown - 1, 0)
        if weapon == self.FIRE and self.ammo and not self.gun_cooldown:
            self.ammo, self.gun_cooldown = self.ammo - 1, GUN_COOLDOWN
            return self._resolve_shot()
        if weapon == self.SHOCKWAVE and not self.shockwave_cooldown:
            self.shockwave_cooldown = SHOCKWAVE_COOLDOWN
            for enemy in self.enemies:
                offset = enemy.position - self.player
                if abs(offset) < SHOCKWAVE_RADIUS:
                    enemy.position = _limit_length(
                        enemy.position + 8 * normalize_vector(offset), ARENA_RADIUS
                    )
        return 0

    def _resolve_shot(self) -> float:
        for index, enemy in enumerate(self.enemies):  # Sorted nearest first.
            if _is_hittable(*self._locate_point(enemy.position)):
                enemy.health -= 1
                if enemy.health:
                    return 1
                self.enemies[index] = self._spawn_enemy()
                return 1 + 5
        return 0

    def _locate_point(self, point: complex) -> tuple[float, float]:
        offset = point - self.player
        return compute_bearing(offset, self.heading), abs(offset)

    def get_observation(self) -> np.ndarray:
        self.enemies.sort(key=lambda enemy: abs(enemy.position - self.player))
        values: list[float] = []
        for enemy in self.enemies:
            values += (*self._locate_point(enemy.position), enemy.health)
        values += (*self._locate_point(self.crate), *self._locate_point(0j))
        return make_array(
            *values, self.health, self.ammo, self.gun_cooldown, self.shockwave_cooldown
        )

    @staticmethod
    def get_scripted_action(obs: np.ndarray) -> dict[str, Any]:
        values = obs.tolist()
        enemies = [values[index : index + 2] for index in (0, 3, 6)]
        crate_bearing, _, centre_bearing, centre_distance, _, ammo, _, cooldown = values[9:]
        move = polar_to_vector(centre_bearing, (centre_distance / ARENA_RADIUS) ** 4)
        move += polar_to_vector(crate_bearing, 1 if ammo <= MAX_AMMO - CRATE_AMMO else 0.3)
        move -= sum(
            polar_to_vector(angle, 10 / max(distance, 1) ** 2) for angle, distance in enemies
        )
        move = normalize_vector(move)
        target_bearing, target_distance = enemies[0]
        if target_distance < 3 and cooldown <= 1:
            weapon = Shooter.SHOCKWAVE
        else:
            weapon = Shooter.FIRE if any(_is_hittable(*each) for each in enemies) else Shooter.HOLD
        return {
            "move": make_array(move.real, move.imag),
            "turn": make_array(clamp(target_bearing / TURN_RATE)),
            "weapon": weapon,
        }


def _is_hittable(angle: float, distance: float) -> bool:
    return abs(angle) < GUN_HALF_ANGLE and distance < GUN_RANGE


def _limit_length(vector: complex, max_length: float) -> complex:
    return vector if abs(vector) <= max_length else max_length * normalize_vector(vector)

import cmath
from functools import partial

import numpy as np
import pytest
from gymnasium.spaces import flatten
from gymnasium.utils.env_checker import data_equivalence

from benchmarks.games import GAMES, LARGE_GAMES, Driver, Snake, Tank, evaluate_policy
from benchmarks.games.driver import HALF_WIDTH, RAY_RANGE, compute_track_radius

GAME_FACTORIES = {
    **GAMES,
    **LARGE_GAMES,
    "tank": Tank,
    "driver16": Driver,
    "driver32": partial(Driver, ray_count=32),
    "snake": Snake,
    "discrete_snake": partial(Snake, discrete=True),
}
each_game = pytest.mark.parametrize("make_game", GAME_FACTORIES.values(), ids=GAME_FACTORIES)


def run_episode(game, seed, policy=None):
    """Return one episode's (observation, action, reward) triples. `policy=None` acts randomly."""
    game.action_space.seed(seed)
    obs, _ = game.reset(seed=seed)
    transitions, is_done = [], False
    while not is_done:
        action = policy(obs) if policy else game.action_space.sample()
        obs, reward, terminated, truncated, _ = game.step(action)
        transitions.append((obs, action, reward))
        is_done = terminated or truncated
    return transitions


@each_game
def test_episodes_respect_spaces_and_time_limit(make_game):
    game = make_game()
    for transitions in (
        run_episode(game, 0),
        run_episode(game, 1),
        run_episode(game, 2, game.get_scripted_action),
    ):
        assert len(transitions) <= game.time_limit <= 400
        for obs, action, reward in transitions:
            assert obs in game.observation_space
            assert action in game.action_space
            assert type(reward) is float


@each_game
def test_seed_determines_episode(make_game):
    reused_game, new_game = make_game(), make_game()
    other_episode = run_episode(reused_game, 1)
    episode = run_episode(reused_game, 0)
    assert data_equivalence(episode, run_episode(new_game, 0), exact=True)
    assert not data_equivalence(episode, other_episode, exact=True)
    initial_observations = [
        flatten(reused_game.observation_space, reused_game.reset(seed=seed)[0]) for seed in (0, 1)
    ]
    assert not np.array_equal(*initial_observations)


@each_game
def test_scripted_policy_scores_three_times_random_policy(make_game):
    game = make_game()
    assert evaluate_policy(game, game.get_scripted_action, 5) > 3 * max(
        evaluate_policy(game, None, 5), 0.1
    )


def test_campfire_mask_excludes_unreachable_actions_and_allows_scripted_ones():
    game = GAMES["campfire"]()
    obs, info = game.reset(seed=0)
    assert info["action_mask"].tolist() == [1, 1, 0, 0]
    game.step(game.PICK_UP)
    assert not game.is_carrying
    for _ in range(100):
        action = game.get_scripted_action(obs)
        assert info["action_mask"][action]
        obs, *_, info = game.step(action)


def test_door_requires_key():
    game = GAMES["key_door"]()
    game.reset(seed=0)
    game.player = game.DOOR
    assert game.step(0)[1:3] == (0, False)
    game.has_key = True
    assert game.step(2)[1:3] == (100, True)


def test_wall_blocks_player_outside_doorway():
    game = GAMES["rooms"]()
    game.reset(seed=0)
    # Each step moves 2 m toward the wall at x = 10.
    assert 8 <= max(game.step(np.array([1, 0]))[0][0] for _ in range(20)) < 10


def test_rays_end_at_track_boundary():
    game = Driver(ray_count=32)
    rays = game.reset(seed=0)[0][:-1]
    assert rays.min() < RAY_RANGE
    for angle, length in zip(np.linspace(-np.pi / 2, np.pi / 2, 32), rays, strict=True):
        points = game.car + np.linspace(0, length, 20) * cmath.rect(1, game.heading + angle)
        offsets = [abs(abs(point) - compute_track_radius(cmath.phase(point))) for point in points]
        # The boundary segments are chords of the true edges.
        assert max(offsets) < HALF_WIDTH + 0.4
        assert length == RAY_RANGE or offsets[-1] > HALF_WIDTH - 0.4


def test_driver_crashes_at_full_throttle():
    game = Driver()
    transitions = run_episode(game, 0, lambda obs: np.array([game.get_scripted_action(obs)[0], 1]))
    assert transitions[-1][2] == -20


def test_shooter_gun_needs_ammo_and_an_expired_cooldown():
    game = LARGE_GAMES["shooter"]()
    game.reset(seed=0)
    game.player, game.heading, game.crate, game.ammo = 0j, 0, 15j, 2
    for enemy, position in zip(game.enemies, (8, -15, -15j), strict=True):
        enemy.position, enemy.speed = position, 0
    fire = {"move": np.zeros(2), "turn": np.zeros(1), "weapon": game.FIRE}
    assert [game.step(fire)[1] for _ in range(4)] == [1, 0, 0, 6]
    game.enemies[0].position = 8
    assert [game.step(fire)[1] for _ in range(4)] == [0, 0, 0, 0]


@pytest.mark.parametrize(("lateral_gap", "expected"), [(0, -5), (4, 5)])
def test_racer_penalises_a_collision_and_rewards_an_overtake(lateral_gap, expected):
    game = LARGE_GAMES["racer"]()
    game.reset(seed=0)
    game.speed = 40
    game.opponents[0].gap, game.opponents[0].offset = 5, game.offset + lateral_gap
    action = {"nitro": 0, "pedal": game.ACCELERATE, "steer": np.zeros(1)}
    total_reward = sum(game.step(action)[1] for _ in range(6))
    assert total_reward - 0.1 * game.distance == pytest.approx(expected)


def test_creature_drinks_only_at_the_pond():
    game = LARGE_GAMES["creature"]()
    game.reset(seed=0)
    drink = np.array([game.STAND, 0, game.DRINK])
    game.pond, game.thirst = game.player + 10, 50
    assert game.step(drink)[0][1] == 51
    game.pond = game.player
    assert game.step(drink)[0][1] == 32


@pytest.mark.parametrize(
    ("discrete", "expected"), [(False, [4, 0, 5, -7, 2, 3]), (True, [1, 0, 1, 0, 2])]
)
def test_snake_senses_the_wall_and_terminates_on_collision(discrete, expected):
    game = Snake(discrete=discrete)
    game.reset(seed=0)
    game.food = 2 + 7j
    observations = [game.step(1)[0] for _ in range(4)]
    assert observations[-1].tolist() == expected
    assert game.step(1)[1:3] == (-1, True)

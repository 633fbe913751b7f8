"""The parser of recorded episodes. It compiles nothing."""

import itertools
import json
import math
from collections import namedtuple
from types import SimpleNamespace

import gymnasium as gym
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verve_py import Continuous, Discrete
from verve_py.inputs.actions import ActionParser
from verve_py.inputs.episodes import Parsers, parse_episodes
from verve_py.inputs.masks import MaskParser
from verve_py.inputs.observations import ObservationParser
from verve_py.spaces.declarations import parse_actions, parse_sensors
from verve_py.spaces.gymnasium_spaces import convert_gymnasium_space

SENSORS, ACTIONS = {"x": Continuous(), "y": Continuous()}, ["left", "right"]
OBSERVATIONS = [[0.0, 0.5], [1.0, 1.5], [2.0, 2.5], [3.0, 3.5]]
EPISODE = {
    "observations": OBSERVATIONS,
    "actions": ["right", "left", "right"],
    "rewards": [0.1, 0.2, 0.3],
    "terminations": [False, False, True],
}
Transition = namedtuple("Transition", "state action reward next_state done")
TRANSITIONS = list(
    zip(
        OBSERVATIONS,
        EPISODE["actions"],
        EPISODE["rewards"],
        OBSERVATIONS[1:],
        EPISODE["terminations"],
        strict=False,
    )
)
TRIPLES = [step[:3] for step in TRANSITIONS]
# (observation, action, reward, next observation, terminated, ended)
EXPECTED = [
    ([0.0, 0.5], [1], 0.1, [1.0, 1.5], False, False),
    ([1.0, 1.5], [0], 0.2, [2.0, 2.5], False, False),
    ([2.0, 2.5], [1], 0.3, [3.0, 3.5], True, True),
]
LEFT, RIGHT, BOTH = [True, False], [False, True], [True, True]


def parse_steps(episodes, sensors=SENSORS, actions=ACTIONS):
    space = parse_actions(actions)
    observation_parser = ObservationParser(parse_sensors(sensors))
    parsers = Parsers(observation_parser, ActionParser(space), MaskParser(space))
    return parse_episodes(episodes, parsers)


def parse_rows(episodes, *spaces):
    return [
        (
            *(step.observation.tolist(), step.action, step.reward),
            *(step.next_observation.tolist(), step.terminated, step.ended),
        )
        for step in parse_steps(episodes, *spaces)
    ]


def omit_key(record, key):
    return {name: value for name, value in record.items() if name != key}


@pytest.mark.parametrize(
    "episode",
    [
        EPISODE,
        SimpleNamespace(**EPISODE, id=7, infos=None),
        {name: np.array(values) for name, values in EPISODE.items()},
        {name: tuple(values) for name, values in EPISODE.items()},
        {**omit_key(EPISODE, "terminations"), "terminated": True, "truncated": False},
        {**EPISODE, "observations": {"y": np.arange(4) + 0.5, "x": range(4)}},
        {**EPISODE, "observations": [{"x": x, "y": y} for x, y in OBSERVATIONS]},
        {**EPISODE, "observations": OBSERVATIONS[:3], "final_observation": OBSERVATIONS[3]},
        {**EPISODE, "observations": OBSERVATIONS[:3], "next_observations": OBSERVATIONS[1:]},
        {**EPISODE, "actions": [1, 0, 1], "terminations": [0, 0, 1]},
        TRANSITIONS,
        json.loads(json.dumps(TRANSITIONS)),
        [Transition(*step) for step in TRANSITIONS],
        [Transition(*step)._asdict() for step in TRANSITIONS],
        [(*step, False) for step in TRANSITIONS],
        [(*step, False, {}) for step in TRANSITIONS],
        [(o, a, after, r, done, False, {}) for o, a, r, after, done in TRANSITIONS],
        [(o, a, r, done, after) for o, a, r, after, done in TRANSITIONS],
        [*TRIPLES, {"obs": OBSERVATIONS[3], "terminated": True}],
        [*((o, a, r, done) for o, a, r, _, done in TRANSITIONS), (OBSERVATIONS[3], None, None)],
    ],
)
def test_every_form_gives_the_same_steps(episode):
    assert parse_rows(iter([episode, [], episode])) == 2 * EXPECTED
    assert parse_rows(episode) == EXPECTED


@pytest.mark.parametrize(
    "episode",
    [
        TRIPLES,
        [(o, a, r, done, False) for o, a, r, _, done in TRANSITIONS],
        [(o, a, None if done else after, r) for o, a, r, after, done in TRANSITIONS],
        [{"obs": o, "action": a, "reward": r} for o, a, r in TRIPLES],
        {**EPISODE, "observations": OBSERVATIONS[:3]},
    ],
)
def test_episode_without_final_observation_terminates(episode):
    assert parse_rows([episode]) == [*EXPECTED[:2], ([2.0, 2.5], [1], 0.3, [2.0, 2.5], True, True)]


@pytest.mark.parametrize("flags", [{}, {"truncated": True}, {"done": True, "truncated": True}])
def test_final_observation_is_not_terminal_unless_flagged(flags):
    assert parse_rows([omit_key(EPISODE, "terminations") | flags])[-1][-2:] == (False, True)


def test_truncation_without_final_observation_ends_at_the_last_observation():
    episode = {**omit_key(EPISODE, "terminations"), "observations": OBSERVATIONS[:3]}
    expected = [EXPECTED[0], (*EXPECTED[1][:-1], True)]
    assert parse_rows([episode | {"truncated": True}] * 2) == 2 * expected


def test_log_is_split_at_flags_and_at_discontinuities():
    assert parse_rows(2 * TRANSITIONS) == 2 * EXPECTED
    assert parse_rows(TRANSITIONS[:1] + TRANSITIONS) == [(*EXPECTED[0][:-1], True), *EXPECTED]


def test_generator_may_reuse_its_list():
    def generate_episodes(steps):
        for _ in range(2):
            steps += TRANSITIONS
            yield steps
            steps.clear()

    assert parse_rows(generate_episodes([])) == 2 * EXPECTED


def test_episodes_may_be_the_groups_of_groupby():
    episode_ids = iter([0, 0, 0, 1, 1, 1])
    groups = itertools.groupby(2 * TRANSITIONS, lambda _: next(episode_ids))
    assert parse_rows(group for _, group in groups) == 2 * EXPECTED


def test_square_tuple_holds_rows_if_the_other_fields_are_tuples():
    sensors, square = [Continuous()] * 2, (np.array([1, 2]), np.array([3, 4]))
    for container, expected in ((tuple, [1, 2]), (list, [1, 3])):
        episode = {"obs": square, "actions": container([0, 1]), "rewards": container([0, 0])}
        assert parse_rows([episode], sensors)[0][0] == expected


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=2, max_size=6),
    st.sampled_from([bool, int]),
    st.booleans(),
)
def test_tuples_of_integers_are_parsed_correctly_or_rejected(rows, flag_type, is_reward_first):
    states, rewards = zip(*rows, strict=True)
    flags = [flag_type(index == len(rows) - 2) for index in range(len(rows) - 1)]
    columns = (rewards, states[1:]) if is_reward_first else (states[1:], rewards)
    steps = list(zip(states, [0] * len(flags), *columns, flags, strict=False))
    episode = {"obs": states, "actions": [0] * len(flags), "rewards": rewards[:-1], "done": flags}
    try:
        actual = parse_rows([steps], Discrete(3))
    except ValueError as error:
        actual = str(error)
    assert "ambiguous" in actual or actual == parse_rows([episode], Discrete(3))


@pytest.mark.parametrize(
    "episode",
    [
        {**EPISODE, "masks": [BOTH, ["left"], RIGHT]},
        {**EPISODE, "action_mask": np.array([BOTH, LEFT, RIGHT, [False, False]])},
        {**EPISODE, "infos": {"action_mask": np.int8([BOTH, LEFT, RIGHT, LEFT]), "score": 3}},
        {**EPISODE, "infos": [{"action_mask": mask} for mask in (BOTH, LEFT, RIGHT)]},
        {**EPISODE, "infos": [{"action_mask": mask} for mask in (LEFT, RIGHT, LEFT)]},
        [
            (*step, False, {"action_mask": mask})
            for step, mask in zip(TRANSITIONS, (LEFT, RIGHT, LEFT), strict=True)
        ],
    ],
)
def test_masks_align_with_observations(episode):
    first, second, third = parse_steps([episode])
    assert first.mask in (BOTH, None)
    assert (first.next_mask, second.mask) == (LEFT, LEFT)
    assert (second.next_mask, third.mask) == (RIGHT, RIGHT)


def test_info_beside_a_next_observation_describes_that_observation():
    steps = [
        Transition(*step)._asdict() | {"info": {"action_mask": mask}}
        for step, mask in zip(TRANSITIONS, (BOTH, BOTH, RIGHT), strict=True)
    ]
    assert [step.next_mask for step in parse_steps([steps])] == [BOTH, BOTH, RIGHT]


def test_dt_is_one_number_or_one_per_step():
    episodes = [EPISODE, {**EPISODE, "dt": 0.5}, {**EPISODE, "dt": [1, 2, 3]}]
    assert [step.dt for step in parse_steps(episodes)] == [None] * 3 + [0.5] * 3 + [1, 2, 3]


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ({**EPISODE, "rewards": [0, math.nan, 0]}, "1, step 1: reward .* got nan"),
        ({**EPISODE, "actions": [0, 1, "up"]}, "1, step 2: Action .* got 'up'"),
        ({**EPISODE, "observations": [*OBSERVATIONS[:3], [0, "a"]]}, "1, step 3: Sensor 'y'.*'a'"),
        ({**EPISODE, "terminations": [0, 0, "yes"]}, "1, step 2: terminated .* got 'yes'"),
        ({**EPISODE, "dt": [1, -1, 1]}, "1, step 1: dt .* got -1"),
        ({**EPISODE, "masks": [BOTH, RIGHT, BOTH]}, "1, step 1: .* forbids the action 'left'"),
        ({**EPISODE, "masks": [BOTH, [0, 0], BOTH]}, "1, step 1: mask leaves no legal"),
        ({**EPISODE, "rewards": [0] * 4}, "1: actions .* 4 rewards, got 3. Each reward follows"),
        ({**EPISODE, "rewards": 5}, "1: rewards .* got 5"),
        ({**EPISODE, "observations": {"x": range(4), "y": range(3)}}, "1: .* equal lengths"),
        ({**EPISODE, "terminations": [0, 1, 1]}, "1, step 1 is ambiguous"),
        ({**EPISODE, "truncation": True}, "1: .* Did you mean 'truncations'"),
        ({**EPISODE, "infos": {"action_mask": [BOTH, BOTH, RIGHT]}}, "1 is ambiguous: with one"),
        (omit_key(EPISODE, "actions"), "1 has no actions"),
        (omit_key(EPISODE, "observations"), "1: No field is named 'observations'"),
        ((OBSERVATIONS, [1, 0, 1], [0, 0, 0]), "1 is ambiguous: a tuple"),
        ([*TRIPLES, (OBSERVATIONS[3], None, 1.0)], "1, step 3 is ambiguous: it has the reward 1"),
        ([TRIPLES[0], (OBSERVATIONS[1], 0)], "1, step 1 must hold 3 to 7 values"),
        ([*TRANSITIONS, ([0, 0], 0, "x", [0, 0], True)], "1, step 3: reward .* got 'x'"),
        ([{"obs": [0, 0], "move": 1, "reward": 0}] * 2, "1, step 0 has no action"),
        (None, "1 must be a list of steps"),
    ],
)
def test_error_names_the_episode_the_step_and_the_value(episode, message):
    with pytest.raises(ValueError, match=f"^Episode {message}"):
        parse_steps([EPISODE, episode])


@pytest.mark.parametrize("episodes", [None, 3, "cartpole/expert-v0"])
def test_episodes_must_be_iterable(episodes):
    with pytest.raises(ValueError, match=f"episodes must be an iterable .* got {episodes!r}"):
        parse_steps(episodes)


def create_nested_env():
    env = gym.make("CartPole-v1")
    space = gym.spaces.Dict(cart=env.observation_space, side=gym.spaces.Discrete(2, start=3))
    return gym.wrappers.TransformObservation(
        env, lambda obs: {"cart": obs, "side": 3 + int(obs[0] > 0)}, space
    )


@pytest.mark.filterwarnings("ignore::UserWarning:minari")
@pytest.mark.parametrize(
    "create_env",
    [
        lambda: gym.make("Blackjack-v1"),  # A Tuple space, and episodes about as long as it is.
        lambda: gym.make("Taxi-v4", max_episode_steps=5),  # Action masks in the infos.
        lambda: gym.make("Pendulum-v1", max_episode_steps=5),
        create_nested_env,
    ],
)
def test_minari_dataset_gives_the_steps_that_were_played(create_env, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env, played = minari.DataCollector(create_env(), record_infos=True), []
    env.action_space.seed(0)
    for seed in range(8):
        (obs, info), ended = env.reset(seed=seed), False
        while not ended:
            step = {"obs": obs, "action": env.action_space.sample(info.get("action_mask"))}
            step["mask"] = info.get("action_mask")
            obs, reward, terminated, truncated, info = env.step(step["action"])
            outcome = {"reward": reward, "terminated": terminated, "truncated": truncated}
            played.append({**step, **outcome, "next_obs": obs})
            ended = terminated or truncated
    env.create_dataset("recorded-v0")
    dataset = minari.load_dataset("recorded-v0")
    spaces = (
        convert_gymnasium_space(dataset.observation_space, is_action=False),
        convert_gymnasium_space(dataset.action_space, is_action=True),
    )
    assert parse_rows(dataset, *spaces) == parse_rows(played, *spaces)
    expected_masks = [None if step["mask"] is None else list(step["mask"]) for step in played]
    assert [step.mask for step in parse_steps(dataset, *spaces)] == expected_masks

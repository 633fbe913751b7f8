"""Self-play in PettingZoo environments. The agents are tabular, so they compile quickly."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

import verve_py as verve
from benchmarks import self_play as benchmark
from verve_py.training.self_play.environment import MultiplayerEnvironment, Turn
from verve_py.training.self_play.exploration import PositionCounts
from verve_py.training.self_play.opponents import MAX_PAST_VERSIONS, Opponent, OpponentPool
from verve_py.training.self_play.replies import ReplyTable
from verve_py.training.self_play.trainer import convert_mask

pettingzoo = pytest.importorskip("pettingzoo")

MASK_SPACE = spaces.Box(0, 1, (2,), np.int8)


class Nim(pettingzoo.AECEnv):
    """Action 0 takes one stone and action 1 takes two. Whoever takes the last stone wins."""

    def __init__(self, is_mask_in_info=False):
        self.possible_agents, self.decision_count = ["first", "second"], 0
        self._is_mask_in_info = is_mask_in_info

    def observation_space(self, agent):
        if self._is_mask_in_info:
            return spaces.Discrete(8)
        return spaces.Dict(observation=spaces.Discrete(8), action_mask=MASK_SPACE)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection = self.possible_agents[:], "first"
        self.rewards, self._cumulative_rewards, self.terminations, self.truncations = (
            dict.fromkeys(self.agents, 0) for _ in range(4)
        )
        self._set_stones(7)

    def observe(self, agent):
        if self._is_mask_in_info:
            return self._stones
        return {"observation": self._stones, "action_mask": self._mask}

    def step(self, action):
        player = self.agent_selection
        if self.terminations[player]:
            self._was_dead_step(action)
            return
        assert self._mask[action]
        self.decision_count += 1
        self._set_stones(self._stones - 1 - int(action))
        (self.agent_selection,) = set(self.agents) - {player}
        if not self._stones:
            self.rewards = {player: 1, self.agent_selection: -1}
            self.terminations = dict.fromkeys(self.agents, True)
            self._accumulate_rewards()

    def _set_stones(self, stones):
        self._stones, self._mask = stones, np.array([stones >= 1, stones >= 2], np.int8)
        info = {"action_mask": self._mask} if self._is_mask_in_info else {}
        self.infos = dict.fromkeys(self.agents, info)


class Quiz(pettingzoo.ParallelEnv):
    """Player `p` sees `p` and scores with action `p % 2`. It leaves after `p + 1` rounds."""

    def __init__(self, player_count=3):
        self.possible_agents = list(range(player_count))

    def observation_space(self, agent):
        return spaces.Discrete(8)

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self._round = self.possible_agents[:], 0
        return {player: player for player in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        terminations = {player: player == self._round for player in actions}
        self.agents, self._round = self.agents[1:], self._round + 1
        rewards = {player: action == player % 2 for player, action in actions.items()}
        return {player: player for player in actions}, rewards, terminations, {}, {}


@pytest.mark.slow
@pytest.mark.parametrize("is_mask_in_info", [False, True])
def test_agent_learns_the_winning_moves_of_both_seats(is_mask_in_info):
    env, reports = Nim(is_mask_in_info), []
    agent = verve.train_self_play(env, 3000, 0, progress=False, on_game_end=reports.append)
    assert (type(agent), agent.learning) == (verve.Agent, True)
    assert env.decision_count == reports[-1].steps == 3000
    # The winning move leaves a multiple of three stones.
    assert [agent.act(stones, mask=[1, 1]) for stones in (7, 5, 4, 2)] == [0, 1, 0, 1]
    assert reports[-1].rating > 50


@pytest.mark.slow
def test_every_seat_of_a_parallel_game_is_learned_from():
    agent = verve.train_self_play(Quiz(), 600, 0, progress=False)
    assert [agent.act(player) for player in range(3)] == [0, 1, 0]
    assert agent.stats.episodes == 3 * 600 // (1 + 2 + 3)


@pytest.mark.slow
def test_game_that_is_cut_short_leaves_no_open_episode():
    agent = verve.train_self_play(Nim(), 3, 0, progress=False)
    assert agent.stats.steps == 1  # Only the first player had a second turn.
    agent.update(7, 100.0)
    assert agent.stats.steps == 1


@pytest.mark.slow
def test_seed_determines_the_agent_and_keywords_are_settings():
    def train_values(seed):
        agent = verve.train_self_play(Nim(), 200, seed, progress=False, horizon=2.0)
        assert agent.settings.horizon == 2.0
        return [agent.value(stones) for stones in range(8)]

    assert train_values(1) == train_values(1) != train_values(2)


@pytest.mark.slow
def test_progress_is_ten_lines_of_standard_error_or_nothing(capsys):
    verve.train_self_play(Nim(), 200, 0, progress=False)
    assert capsys.readouterr() == ("", "")
    verve.train_self_play(Nim(), 200, 0)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 10
    assert lines[-1].startswith("step 200/200: ")
    assert "games, rating " in lines[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": Nim}, "env must be a PettingZoo"),
        ({"env": "tictactoe"}, "env must be a PettingZoo"),
        ({"env": Quiz(0)}, "possible_agents is empty"),
        ({"steps": 0}, "steps must be"),
        ({"seed": -1}, "seed must be"),
        ({"on_game_end": 3}, "on_game_end must be callable"),
        ({"horizont": 3}, "Did you mean 'horizon'"),
    ],
)
def test_invalid_argument_raises_value_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        verve.train_self_play(**({"env": Nim()} | arguments))


def test_unequal_spaces_raise_value_error_that_names_the_players():
    env = Quiz()
    env.action_space = lambda player: spaces.Discrete(2 + player)
    with pytest.raises(ValueError, match=r"action_space .* 0 has Discrete\(2\) and 1 has"):
        verve.train_self_play(env)


def test_mask_is_removed_from_an_observation_with_other_keys():
    env = Quiz()
    parts = {"hand": spaces.Discrete(3), "pot": spaces.Discrete(4)}
    env.observation_space = lambda _: spaces.Dict(parts | {"action_mask": MASK_SPACE})
    assert MultiplayerEnvironment(env).observation_space == spaces.Dict(parts)


@pytest.mark.parametrize(
    ("space", "mask", "expected"),
    [
        (spaces.Discrete(3), [False, True, False], 1),
        (spaces.MultiDiscrete([2, 3]), np.array([0, 1, 0, 0, 1]), [1, 2]),
        (spaces.MultiDiscrete([2, 3]), ([0, 1], [0, 0, 1]), [1, 2]),
        (spaces.Tuple([spaces.Discrete(2)] * 2), ([0, 1], [1, 0]), (1, 0)),
        (spaces.Dict(move=spaces.Discrete(2)), {"move": [0, 1]}, {"move": 1}),
    ],
)
def test_random_action_obeys_the_mask(space, mask, expected):
    np.testing.assert_equal(space.sample(convert_mask(space, mask)), expected)


@pytest.mark.parametrize("reward", [1e-3, 1e3])
def test_recurring_position_tries_every_action_and_favours_the_best(reward):
    agent = SimpleNamespace(get_action_values=lambda *_, **__: {0: 0, 1: reward, 2: -reward})
    counts = PositionCounts(spaces.Discrete(8), np.random.default_rng(0))
    counts.record_reward(reward)
    turn = Turn(3, 0.0, False, False, None)
    actions = [counts.select_action(agent, turn, 0) for _ in range(200)]
    assert actions[0] == 0  # The proposed action, since the position is new.
    assert actions.count(1) > 180 > actions.count(0) > actions.count(2) > 0


def test_reply_is_replaced_by_the_greedy_one_until_the_game_proves_random():
    counts = PositionCounts(spaces.Discrete(8), np.random.default_rng(0))
    replies = ReplyTable(counts, SimpleNamespace(act=lambda *_, **__: 0))

    def play_reply(action, next_observation):
        replies.record_move("opponent", Turn(1, 0.0, False, False, None), action)
        return replies.find_best_successor("me", Turn(next_observation, 0.0, False, False, None))

    assert play_reply(1, 5) is None  # The outcome of the greedy reply is still unknown.
    assert play_reply(0, 4) is None
    assert play_reply(1, 5) == Turn(4, 0.0, False, True, None)
    assert play_reply(1, 6) is None
    assert play_reply(1, 5) is None


def test_rating_converges_to_the_elo_difference_of_the_score():
    pool = OpponentPool(np.random.default_rng(0))
    for _ in range(2000):
        pool.record_result(Opponent(None, 100), 0.75)
    assert pool.rating == pytest.approx(100 + 400 * math.log10(3), abs=1)


def test_pool_is_bounded_and_holds_frozen_copies():
    pool = OpponentPool(np.random.default_rng(0))
    for index in range(20):
        pool.add_version(agent := SimpleNamespace(index=index, learning=True))
    opponents = filter(None, (pool.sample_opponent() for _ in range(2000)))
    versions = {each.agent.index: each.agent.learning for each in opponents if each.agent}
    assert (len(versions), any(versions.values()), agent.learning) == (
        MAX_PAST_VERSIONS,
        False,
        True,
    )


def test_benchmark_scores_minimax_as_unbeaten_and_a_naive_policy_as_losing():
    rules = benchmark.TIC_TAC_TOE
    minimax, naive = map(
        benchmark.compute_loss_probabilities,
        (
            lambda board: benchmark.search_actions(rules, board, 9)[1][0],
            lambda board: board.index(0),
        ),
    )
    assert minimax == (0, 0)
    assert min(naive) > 0.5

"""The revising agent's public interface. Most tests share one shape, and so one compilation."""

import copy
import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import verve_py as verve
from verve_py.cli import main
from verve_py.revision import Rule, Verdict, register_criterion

pytestmark = pytest.mark.slow

SENSORS = {"x": verve.Continuous(), "noise": verve.Continuous(-1e6, 1e6), "door": verve.Discrete(3)}
ACTIONS = ["left", "right"]
ZERO_OBS = [0.0, 0.0, 0]


def create_agent(**keywords):
    return verve.RevisingAgent(SENSORS, ACTIONS, **{"seed": 0, "memory": 2048} | keywords)


def get_expected_action(obs):
    return "right" if (obs[0] > 0.3) != (obs[2] == 2) else "left"


def sample_observations(count, seed):
    rng = np.random.default_rng(seed)
    return [[rng.uniform(-1, 1), rng.normal(), rng.integers(3)] for _ in range(count)]


def run_episodes(
    agent, episode_count=3000, *, scale=1.0, corrupt=lambda _, obs, reward: (obs, reward), seed=0
):
    """Run one-step episodes that reward the expected action. `corrupt` may alter each frame."""
    actions = []
    for index, obs in enumerate(sample_observations(episode_count, seed)):
        actions.append(agent.update(corrupt(index, obs, 0)[0]))
        agent.update(
            *corrupt(index, obs, scale * (actions[-1] == get_expected_action(obs))), terminated=True
        )
    return actions


def measure_accuracy(agent):
    return np.mean(
        [agent.act(obs) == get_expected_action(obs) for obs in sample_observations(300, seed=99)]
    )


def matches_rule(rule, obs):
    for name, condition in rule.when.items():
        value = obs[list(SENSORS).index(name)]
        low, high = condition if isinstance(condition, tuple) else (condition, condition)
        low = -math.inf if low is None else low - (name == "door")
        if not low < value <= (math.inf if high is None else high):
            return False
    return True


def sum_weights(rules, obs, action):
    return sum(
        rule.weight for rule in rules if rule.action in (action, None) and matches_rule(rule, obs)
    )


def get_q_value(agent, obs, action):
    return agent.value(obs, mask=[name == action for name in ACTIONS])


def has_same_state(agent, other):
    return jax.tree.all(jax.tree.map(np.array_equal, agent.state, other.state))


@pytest.fixture(scope="module")
def trained():
    agent = create_agent()
    run_episodes(agent)
    return agent


def test_new_agent_has_one_rule_for_each_action():
    assert create_agent().rules() == [Rule({}, "left"), Rule({}, "right")]


def test_splits_follow_the_relevant_sensors(trained):
    splits = trained.splits()
    assert measure_accuracy(trained) > 0.95
    assert splits["noise"] < 0.15 * sum(splits.values())
    assert trained.stats.rules == len(trained.rules()) == 2 * (1 + 2 * sum(splits.values()))


def test_q_value_is_the_sum_of_the_matching_rules(trained):
    rules = trained.rules()
    for obs in sample_observations(30, seed=1):
        for action in ACTIONS:
            assert get_q_value(trained, obs, action) == pytest.approx(
                sum_weights(rules, obs, action), abs=1e-5
            )


def test_rules_report_statistics(trained):
    left = trained.rules()[0]
    assert left.updates > 0
    assert left.influence > 0
    assert 0.1 < left.variance < 0.5  # A reward of 0 or 1, about equally often, has 0.25.


def test_actions_are_invariant_to_reward_scale():
    tiny, unit, huge = (
        run_episodes(create_agent(), 600, scale=2.0**power) for power in (-10, 0, 10)
    )
    assert tiny == unit == huge


def test_policy_is_learned_despite_outliers(tmp_path):
    def corrupt_frame(index, obs, reward):
        outlier = (-1) ** (index // 100) * 1e30
        obs = [outlier, *obs[1:]] if index % 100 == 0 else obs
        return obs, outlier if index % 111 == 0 else reward

    agent = create_agent()
    run_episodes(agent, corrupt=corrupt_frame)
    assert measure_accuracy(agent) > 0.9
    agent.save(tmp_path / "a.xml")  # Raises if the state is not finite.


@pytest.mark.parametrize("scale", [9e14, 3e38])
def test_huge_rewards_keep_the_state_finite(scale, tmp_path):
    agent = create_agent()
    run_episodes(agent, 1200, scale=scale)
    assert measure_accuracy(agent) > 0.9
    agent.save(tmp_path / "a.xml")  # Raises if the state is not finite.


@pytest.mark.parametrize(("flag", "expected"), [("terminated", 1), ("truncated", 10)])
def test_only_truncation_bootstraps(flag, expected):
    agent = create_agent(horizon=-0.05 / math.log(0.9))
    for _ in range(300):
        agent.update(ZERO_OBS)
        agent.update(ZERO_OBS, 1.0, **{flag: True})
    assert agent.value(ZERO_OBS) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("frame_rate", [20, 60, 140])
def test_values_do_not_depend_on_the_frame_rate(frame_rate):
    agent = create_agent(horizon=0.5)
    actions = [
        agent.update(ZERO_OBS, 1 / frame_rate, dt=1 / frame_rate) for _ in range(20 * frame_rate)
    ]
    assert agent.stats.steps == 399
    assert len(set(actions)) == 2
    assert agent.value(ZERO_OBS) == pytest.approx(0.05 / (1 - math.exp(-0.1)), rel=0.02)


def test_value_offset_converges_despite_a_tiny_step_size():
    agent = create_agent(step_size=0.0001)
    for index in range(4000):
        agent.update(ZERO_OBS, float(index > 1))  # One change, so that it does not search.
    expected = 1 / (1 - math.exp(-0.05 / 10))
    assert agent.value(ZERO_OBS) == pytest.approx(expected, rel=0.02)
    assert sum_weights(agent.rules(), ZERO_OBS, agent.act(ZERO_OBS)) == pytest.approx(
        agent.value(ZERO_OBS)
    )


def test_stall_counts_as_one_usual_step():
    values = []
    for long_dt in (0.05, 5.0):
        agent = create_agent()
        for dt in [0.05] * 50 + [long_dt] + [0.05] * 50:
            agent.update(ZERO_OBS, dt, dt=dt)
        assert agent.stats.steps == 100
        values.append(agent.value(ZERO_OBS))
    assert values[1] == pytest.approx(values[0], rel=1e-3)


def test_consistently_slow_game_is_not_a_stall():
    agent = create_agent()
    for _ in range(400):
        agent.update(ZERO_OBS, 1.0, dt=5.0)
    assert agent.value(ZERO_OBS) == pytest.approx(1 / (1 - math.exp(-5 / 10)), rel=0.03)


def test_masked_action_is_never_taken_or_bootstrapped_from():
    agent, rng = (
        create_agent(rules=[Rule({"door": 1}, "left", 100.0)], horizon=0.05),
        np.random.default_rng(0),
    )
    for door in rng.integers(2, size=1500):
        action = agent.update([0, 0, door], 0.0, mask=[not door, True], dt=0.01)
        assert not (door and action == "left")
    assert abs(agent.value(ZERO_OBS)) < 1e-3


def test_frozen_agent_acts_greedily_and_learns_nothing(trained):
    agent = copy.deepcopy(trained)
    agent.learning = False
    assert run_episodes(agent, 50) == [trained.act(obs) for obs in sample_observations(50, seed=0)]
    assert agent.rules() == trained.rules()
    assert agent.stats == trained.stats


def test_characters_can_share_a_frozen_agent_with_dt(trained):
    agent, observations = copy.deepcopy(trained), sample_observations(50, seed=0)
    agent.learning = False
    actions = [agent.update(obs, dt=0.001) for obs in observations]
    assert actions == [trained.act(obs) for obs in observations]


def test_novelty_bonus_is_on_while_the_reward_is_constant():
    agent, x = create_agent(), 0
    for _ in range(1500):
        x += 1 if agent.update([x, 0, 0], -1.0) == "right" else -1
    assert agent.stats.searching
    assert agent.splits()["x"] > 0
    for reward in (1.0, -1.0, 1.0, -1.0):
        agent.update([x, 0, 0], reward)
    assert not agent.stats.searching


def test_saved_agent_resumes_exactly(trained, tmp_path):
    agent = copy.deepcopy(trained)
    agent.update(ZERO_OBS)
    agent.save(tmp_path / "a.xml")
    loaded = verve.load(tmp_path / "a.xml")
    assert run_episodes(loaded, 300, seed=5) == run_episodes(agent, 300, seed=5)
    assert has_same_state(loaded, agent)


@pytest.mark.parametrize(
    ("field", "table", "index", "value", "message"),
    [
        ("regions", "splits", (1, 0), 1, "do not form a tree"),
        ("regions", "splits", (0, 1), 3, "sensor that the agent does not have"),
        ("regions", "rules", (0, 3), -1, "negative"),
        ("replay", "rows", (0, 1), 2, "invalid"),
    ],
)
def test_inconsistent_state_is_rejected(trained, field, table, index, value, message):
    state = trained.state
    record = getattr(state, field)
    corrupted = record._replace(**{table: getattr(record, table).at[index].set(value)})
    with pytest.raises(ValueError, match=message):
        create_agent().state = state._replace(**{field: corrupted})


bounds = st.sampled_from([None, -1.0, 0.0, 0.5])
intervals = st.tuples(bounds, bounds).filter(
    lambda interval: None in interval or interval[0] < interval[1]
)
doors = st.sampled_from([0, 1, 2, (0, 1), (1, 2), (0, 2)])
conditions = st.fixed_dictionaries({}, optional={"x": intervals, "noise": intervals, "door": doors})
any_rule = st.builds(Rule, conditions, st.sampled_from([None, *ACTIONS]), st.integers(-9, 9))


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.lists(any_rule, max_size=6))
def test_overlapping_initial_rules_sum(rules):
    agent = create_agent(rules=rules)
    for obs in [*sample_observations(8, seed=2), [0.5, -1.0, 1], [0.0, 0.0, 2]]:
        for action in ACTIONS:
            assert get_q_value(agent, obs, action) == sum_weights(rules, obs, action)


def test_learned_rules_initialize_another_agent(trained):
    initialized = create_agent(rules=trained.rules())
    assert initialized.stats.rules == trained.stats.rules
    for obs in sample_observations(30, seed=3):
        assert initialized.value(obs) == pytest.approx(trained.value(obs), abs=1e-5)


def test_explain_prints_initial_rules():
    rules = [
        Rule({"x": (-0.5, 0.25)}, "left", 2),
        Rule({"x": (0.25, None), "door": 2}, "right", -1),
    ]
    lines = create_agent(rules=rules).explain().splitlines()
    assert "if -0.5 < x <= 0.25: left +2*, right +0" in lines
    assert "if x > 0.25 and door = 2: left +0*, right -1" in lines


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Rule({"X": (0, 1)}), "no sensor 'X'"),
        (Rule({"x": 0}), "continuous"),
        (Rule({"x": (1, 0)}), "No value"),
        (Rule({"x": (math.nan, 0)}), "finite"),
        (Rule({"door": 3}), "from 0 to 2"),
        (Rule({"door": None}), "finite"),
        (Rule(action="up"), "no option 'up'"),
        (Rule(weight=1e30), "weight"),
        ({"x": (0, 1)}, "must be a Rule"),
    ],
)
def test_invalid_rule_raises_with_its_index(rule, message):
    with pytest.raises(ValueError, match=rf"rules\[1\]: .*{message}"):
        create_agent(rules=[Rule(), rule])


def test_too_many_rules_or_sensors_raise():
    with pytest.raises(ValueError, match="capacity of 4,096"):
        create_agent(
            rules=[Rule({name: (cut, None)}) for name in ("x", "noise") for cut in range(50)]
        )
    with pytest.raises(ValueError, match="RainbowAgent"):
        verve.RevisingAgent([verve.Continuous()] * 84 * 84, 4)


def test_custom_criterion_is_saved_by_name_and_respects_the_capacity(tmp_path):
    register_criterion("only_noise", lambda survey: Verdict(survey.variance > 0, jnp.int32(1)))
    agent = create_agent(criterion="only_noise", capacity=8)
    run_episodes(agent, 800)
    assert agent.splits() == {"x": 0, "noise": 3, "door": 0}
    run_episodes(agent, 1500, scale=10)
    assert agent.stats.rules == 14
    assert agent.value(ZERO_OBS) > 3  # Full, and still learning.

    path = tmp_path / "a.xml"
    agent.save(path)
    assert has_same_state(verve.load(path), agent)
    path.write_text(path.read_text().replace("only_noise", "unknown"))
    with pytest.raises(verve.AgentFileError, match="register_criterion"):
        verve.load(path)
    assert main(["inspect", str(path)]) == 0


def test_hyperparameters_can_change_during_play(trained):
    agent = copy.deepcopy(trained)
    agent.settings = dataclasses.replace(agent.settings, exploration=0, step_size=0)
    assert run_episodes(agent, 50) == [trained.act(obs) for obs in sample_observations(50, seed=0)]


def test_sarsa_learns_several_heads_on_a_circular_sensor_with_x64_enabled():
    heads = {"turn": ["port", "starboard"], "push": verve.Continuous(-2, 2), "gear": 3}
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        bearing = verve.Continuous(-180, 180, circular=True)
        agent = verve.RevisingAgent({"bearing": bearing}, heads, method="sarsa", seed=0)
        for bearing in rng.uniform(0, 720, 3000):
            action = agent.update(bearing)
            is_turn_correct = (action["turn"] == "port") == (bearing % 360 > 180)
            reward = is_turn_correct - abs(action["push"] - 1) + (action["gear"] == 2)
            agent.update(bearing, reward, terminated=True)
    assert agent.act(90) == {"turn": "starboard", "push": 1.0, "gear": 2}
    assert agent.act(-90) == agent.act(270) == {"turn": "port", "push": 1.0, "gear": 2}
    assert agent.value(90) == pytest.approx(2, abs=0.3)
    assert agent.rules()[2].action == {"push": -2.0}
    assert [axes.get_title() for axes in agent.plot().axes[:2]] == ["Best turn", "Best push"]


def test_plot_tiles_the_slice_with_the_greedy_actions(trained):
    axes = trained.plot(x="x", y="noise", at={"door": 2}).axes[0]
    (cells,), area = axes.collections, 0
    for path, best in zip(cells.get_paths(), cells.get_array(), strict=True):
        low, high = path.vertices.min(axis=0), path.vertices.max(axis=0)
        area += np.prod(high - low)
        assert ACTIONS[best] == trained.act([*(low + high) / 2, 2])
    assert area == pytest.approx(np.ptp(axes.get_xlim()) * np.ptp(axes.get_ylim()))


def test_inspect_lists_and_plots_the_rules(trained, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained.save("a.xml")
    assert main(["inspect", "a.xml", "--all", "--plot", "a.png", "--at", "noise=0"]) == 0
    printed = capsys.readouterr().out
    assert all(line in printed for line in trained.explain().splitlines())
    assert Image.open("a.png").format == "PNG"
    for options, message in [
        (["--plot", "a.png"], "--overwrite"),
        (["-x", "x"], "need --plot"),
        (["--plot", "b.png", "-x", "speed"], "no sensor 'speed'"),
        (["--plot", "b.png", "--at", "door"], "SENSOR=NUMBER"),
    ]:
        assert main(["inspect", "a.xml", *options]) == 1
        assert message in capsys.readouterr().err


def test_rare_state_gets_its_own_rule():
    agent = create_agent()
    for index in range(3000):
        obs = [0, 0, int(index % 50 == 0)]
        agent.update(obs, float(agent.update(obs) == ACTIONS[obs[2]]), terminated=True)
    assert [agent.act([0, 0, door]) for door in (0, 1)] == ACTIONS

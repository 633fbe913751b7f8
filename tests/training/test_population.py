"""`verve.train`, mostly with tabular agents, which compile quickly."""

import socket
import subprocess
import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import verve_py as verve
from verve_py.task import Task, Tick
from verve_py.training import Run
from verve_py.training.loop import CHUNK_FRAMES
from verve_tasks import Curiosity, HotPlate

HOT_PLATE = HotPlate()
SWEEP = {"seeds": [5, 6, 7], "episodes": 150, "n0": [3, 30]}


@dataclass(frozen=True)
class CounterTask(Task):
    """Observes `offset` plus the step count, gives `reward` per step, and ends after `length`."""

    offset: float = 0.0
    reward: float = 1.0
    length: int = 3

    actions = ("a", "b")
    time_limit = 10

    @property
    def sensors(self):
        return {"count": verve.Continuous(self.offset, self.offset + 4)}

    def reset(self, key):
        return self.step(key, jnp.int32(-1), None)

    def step(self, key, count, action):
        observation = jnp.float32(self.offset) + (count + 1)[None]
        return count + 1, Tick(observation, jnp.float32(self.reward), count + 1 >= self.length)

    def succeeded(self, rewards, terminated):
        return terminated and rewards.tolist() == [self.reward] * self.length


class DiscreteCounterTask(CounterTask):
    @property
    def sensors(self):
        return {"count": verve.Discrete(4)}


@dataclass(frozen=True)
class JaxRandomTask(Task):
    """Has a `jax.random` key as its state. A sort cannot be fused into a single kernel."""

    uses_sort: bool
    actions, time_limit = ("a", "b"), 5

    @property
    def sensors(self):
        return {}

    def reset(self, key):
        return self.step(key, jax.random.key(key), None)

    def step(self, key, state, action):
        state, subkey = jax.random.split(state)
        reward = jax.random.permutation(subkey, 3).sum() if self.uses_sort else 3
        return state, Tick(jnp.zeros(0, jnp.float32), jnp.float32(reward), jnp.bool_(False))


def assert_equal_states(actual, expected):
    for first, second in zip(actual.members.flat, expected.members.flat, strict=True):
        jax.tree.map(np.testing.assert_array_equal, first.state, second.state)


@pytest.fixture(scope="module")
def sweep():
    return verve.train(HOT_PLATE, verve.QLearningAgent, **SWEEP)


@pytest.mark.slow
def test_member_matches_standalone_run(sweep):
    assert sweep.returns.shape == (2, 3, 150)
    agent = verve.QLearningAgent(HOT_PLATE.sensors, HOT_PLATE.actions, n0=30, seed=6)
    player = sweep.members[1, 1].config.make_player()
    episodes = list(Run(HOT_PLATE, player, agent.state, seed=6, one_kernel=True).play(150))
    assert sum(episode.steps for episode in episodes) > 2 * CHUNK_FRAMES
    assert sweep.lengths[1, 1].tolist() == [episode.steps for episode in episodes]
    assert sweep.returns[1, 1].tolist() == [episode.total_reward for episode in episodes]
    assert sweep.succeeded[1, 1].tolist() == [episode.terminated for episode in episodes]
    assert len({tuple(row) for row in sweep.lengths.reshape(6, -1)}) == 6


@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 4])
def test_results_do_not_depend_on_sharding(sweep, batch):
    # batch=4 takes the accelerators' vmap path, and six members leave two padding slots.
    devices = jax.devices("cpu")[:1]
    population = verve.train(HOT_PLATE, "q-learning", devices=devices, batch=batch, **SWEEP)
    np.testing.assert_array_equal(population.lengths, sweep.lengths)
    assert_equal_states(population, sweep)


def test_checkpoints_record_progress_without_affecting_training(sweep):
    def measure(member):
        return {"visits": member.state.table.visits.sum(), "action": member.evaluate([[1]])[0][0]}

    population = verve.train(HOT_PLATE, "q-learning", every=60, tests=20, measure=measure, **SWEEP)
    assert_equal_states(population, sweep)
    assert population.checkpoints.tolist() == [60, 120, 150]
    step_counts = sweep.lengths.cumsum(axis=-1)[..., population.checkpoints - 1]
    np.testing.assert_array_equal(population.measures["visits"], step_counts)
    assert (population.measures["action"][..., -1] == HOT_PLATE.actions.index("left")).all()
    assert population.test_lengths.shape == (2, 3, 3, 20)
    first_return, _, last_return = population.test_returns.mean(axis=(0, 1, 3))
    assert first_return < last_return


def test_measure_cannot_read_swept_settings():
    with pytest.raises(AttributeError, match="settings are swept"):
        verve.train(
            HOT_PLATE, "q-learning", measure=lambda member: member.config.settings.n0, **SWEEP
        )


def test_step_limit_is_exact_and_shorter_rows_are_padded():
    population = verve.train(HOT_PLATE, "q-learning", seeds=3, steps=1500, every=700, tests=2)
    assert [member.state.table.visits.sum() for member in population.members] == [1500] * 3
    assert population.checkpoints.tolist() == [700, 1400, 1500]
    assert (1500 - HOT_PLATE.time_limit < population.lengths.sum(axis=1)).all()
    assert np.isnan(population.returns[:, -1]).sum() in (1, 2)
    assert_equal_states(population, verve.train(HOT_PLATE, "q-learning", seeds=3, steps=1500))


@pytest.mark.parametrize(
    ("limits", "episode_count"),
    [
        ({"steps": 200}, 2),
        ({"steps": 199}, 1),
        ({"steps": 99}, 0),
        ({"steps": 900, "episodes": 3}, 3),
    ],
)
def test_only_finished_episodes_are_reported(limits, episode_count):
    assert verve.train(Curiosity(), "sarsa", **limits).lengths.tolist() == [[100] * episode_count]


@pytest.mark.slow
def test_member_converts_to_agent_and_saves_same_file(sweep, tmp_path):
    agent = sweep.agent(1, 2)
    assert (agent.settings.n0, agent.act({"x": 1}), agent.act({"x": 18})) == (30, "left", "right")
    agent.save(tmp_path / "agent.xml")
    sweep.members[1, 2].save(tmp_path / "member.xml")
    assert (tmp_path / "agent.xml").read_bytes() == (tmp_path / "member.xml").read_bytes()
    assert agent.update({"x": 5}) in HOT_PLATE.actions
    with pytest.raises(ValueError, match="takes 2 indices"):
        sweep.agent(0)


@pytest.mark.slow
def test_sweep_over_static_setting_trains_each_configuration():
    architectures = ["rl", "model_rl"]
    task = DiscreteCounterTask(reward=2.5)
    population = verve.train(task, episodes=60, architecture=architectures, horizon=[1e6])
    # The reward that `reset` returns is not part of the return.
    assert population.returns.tolist() == [[[[7.5] * 60]]] * 2
    assert population.succeeded.all()
    configs = [member.config for member in population.members.flat]
    assert [config.settings.architecture for config in configs] == architectures
    assert configs[0].static != configs[1].static


@pytest.mark.slow
def test_observation_offset_is_applied_in_training_and_in_resulting_agent():
    task = CounterTask(offset=1e6, reward=2.5)
    population = verve.train(task, episodes=60, architecture="rl", units=16, horizon=1e6)
    _, values = population.members[0].evaluate([[1e6], [1e6 + 2]])
    np.testing.assert_allclose(values, [7.5, 2.5], rtol=0.2)
    assert population.agent(0).value(1e6) == pytest.approx(float(values[0]), rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("uses_sort", [False, True])
def test_task_can_use_jax_random_and_sort(uses_sort, capfd):
    population = verve.train(JaxRandomTask(uses_sort), "q-learning", episodes=2, tests=1)
    assert population.returns.tolist() == [[15, 15]]
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_x64_and_strict_promotion_do_not_change_results(sweep):
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"):
        assert_equal_states(verve.train(HOT_PLATE, "q-learning", **SWEEP), sweep)


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        ({"task": "hot-plat"}, "Did you mean 'hot-plate'"),
        ({"task": HotPlate}, "task must be a Task"),
        ({"task": type("Mutable", (CounterTask,), {"__hash__": None})()}, "Mutable must be a"),
        ({"agent": object}, "agent must be an agent class"),
        ({"seeds": 0}, "seeds must be a whole number"),
        ({"seeds": []}, "empty list"),
        ({"seeds": [1, -1]}, "A seed must be"),
        ({"seeds": 1001, "n0": range(1, 1001)}, "exceeds 1,000,000 members"),
        ({"episodes": 2.5}, "episodes must be a whole number"),
        ({"steps": 10**9, "every": 1}, "Increase every"),
        ({"measure": "stats"}, "measure must be a function"),
        ({"devices": []}, "devices is empty"),
        ({"stepsize": 0.1}, "Did you mean 'step_size'"),
        ({"n0": [1, -1]}, "n0 must be a number from"),
        ({"n0": []}, "n0 is an empty list"),
        ({"settings": verve.Settings()}, "must be a TableSettings"),
        ({"task": Curiosity(continuous=True)}, "needs Discrete sensors"),
    ],
)
def test_invalid_argument_raises_value_error(arguments, expected_error):
    with pytest.raises(ValueError, match=expected_error):
        verve.train(**{"task": HOT_PLATE, "agent": "q-learning"} | arguments)


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [({"reward": np.nan}, "not finite"), ({"length": 0}, "first step")],
)
def test_invalid_task_output_raises_value_error(fields, expected_error):
    with pytest.raises(ValueError, match=f"DiscreteCounterTask .* {expected_error}"):
        verve.train(DiscreteCounterTask(**fields), "q-learning", steps=100)


BACKEND_SCRIPT = """
import verve_py as verve, verve_tasks
from jax._src.xla_bridge import backends_are_initialized
from verve_py.training.member import Member

task = verve_tasks.HotPlate()
(member,) = verve.train(task, "q-learning", episodes=2).members
member.evaluate([[1]])
Member.from_seed(member.config, 0).create_run(task, seed=0)
assert not backends_are_initialized()
"""


@pytest.mark.slow
def test_training_on_cpu_does_not_initialize_default_backends():
    # Initializing them would reserve most of a GPU's memory.
    subprocess.run([sys.executable, "-c", BACKEND_SCRIPT], check=True)


WORKER_SCRIPT = """
import sys
import jax, numpy as np, verve_py as verve

address, rank, path = sys.argv[1:]
jax.distributed.initialize(
    address, num_processes=2, process_id=int(rank), coordinator_bind_address=address
)
assert jax.process_count() == 2
{training_script}
np.savez(path, *results)
"""
TRAINING_SCRIPT = """
population = verve.train(
    "hot-plate", "q-learning", seeds=3, steps=1500, every=1000, tests=2,
    measure=lambda member: member.evaluate([[1]])[1],
)
states = jax.tree.leaves([member.state for member in population.members])
results = [population.returns, population.test_returns, population.measures, *states]
"""


@pytest.mark.slow
def test_two_processes_on_loopback_match_single_process(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    script = WORKER_SCRIPT.format(training_script=TRAINING_SCRIPT)
    paths = [tmp_path / f"{rank}.npz" for rank in (0, 1)]
    workers = [
        subprocess.Popen([sys.executable, "-c", script, address, str(rank), path])
        for rank, path in enumerate(paths)
    ]
    try:
        exec(TRAINING_SCRIPT, namespace := {"jax": jax, "verve": verve})
        assert [worker.wait(300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    # The seeds differ, so a member in the wrong slot would be detected.
    assert len({row.tobytes() for row in namespace["population"].returns}) == 3
    for path in paths:
        with np.load(path) as results:
            for actual, expected in zip(results.values(), namespace["results"], strict=True):
                np.testing.assert_array_equal(actual, expected)

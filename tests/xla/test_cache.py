import shutil

import jax
import pytest

import verve_py as verve
from verve_py.runtime import program
from verve_py.xla import cache


@pytest.fixture
def run_agent(tmp_path, monkeypatch, caplog):
    """Build and run an agent as a new process would. Return its outputs and whether it compiled."""
    monkeypatch.setenv("VERVE_CACHE_DIR", str(tmp_path))

    compiled, store_executable = [], cache.store_executable

    def record_compilation(key, executable):
        compiled.append(key)
        store_executable(key, executable)

    monkeypatch.setattr(cache, "store_executable", record_compilation)

    def run_agent(agent_class=verve.QLearningAgent, state_count=3, **settings):
        program.get_program.cache_clear()
        compiled.clear()
        caplog.clear()
        with jax.log_compiles():
            agent = agent_class(verve.Discrete(state_count), 2, seed=0, **settings)
            outputs = [agent.update(step % 3, step % 2) for step in range(50)] + [agent.value(0)]
        return outputs, bool(compiled)

    return run_agent


@pytest.mark.slow
def test_cached_main_agent_compiles_nothing_and_acts_identically(run_agent, caplog):
    outputs, was_compiled = run_agent(verve.Agent, architecture="rl")
    assert was_compiled
    assert run_agent(verve.Agent, architecture="rl") == (outputs, False)
    assert "tracing" not in caplog.text


@pytest.mark.slow
def test_each_algorithm_and_shape_has_its_own_entry(run_agent):
    # The two classes share one step function, with different arguments.
    variants = [(verve.SarsaAgent, 3), (verve.QLearningAgent, 3), (verve.QLearningAgent, 4)]
    first_runs = [run_agent(*variant) for variant in variants]
    assert first_runs[0][0] != first_runs[1][0]
    assert first_runs[2][1]
    assert [run_agent(*each) for each in variants] == [(run[0], False) for run in first_runs]


@pytest.mark.slow
def test_source_change_reuses_machine_code_of_an_equal_program(run_agent, monkeypatch, caplog):
    outputs, _ = run_agent()
    monkeypatch.setattr(cache, "_hash_sources", lambda: "edited")
    assert run_agent() == (outputs, False)
    assert "tracing" in caplog.text


def test_source_change_in_any_package_changes_the_key(tmp_path, monkeypatch):
    package_copy, expected = tmp_path / "verve_py", cache._hash_sources()
    shutil.copytree(cache._PACKAGE_DIRECTORY, package_copy, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(cache, "_PACKAGE_DIRECTORY", package_copy)
    descriptions = [cache._hash_sources.__wrapped__()]
    assert descriptions == [expected]
    for path in package_copy.rglob("__init__.py"):
        path.write_bytes(path.read_bytes() + b"# Edited.\n")
        descriptions.append(cache._hash_sources.__wrapped__())
    assert len(set(descriptions)) == len(descriptions) > 10


@pytest.mark.slow
def test_executable_from_jax_cache_leaves_no_invalid_entry(run_agent, tmp_path):
    for _ in range(2):  # The second run gets its executables from JAX's cache.
        for entry in tmp_path.glob("*.program"):
            entry.unlink()
        with cache.enable_jax_cache():
            outputs, _ = run_agent()
    assert list(tmp_path.glob("jax-*/*step*"))
    assert not jax.config.jax_compilation_cache_dir
    assert run_agent()[0] == outputs


def zero_middle(content):
    middle = len(content) // 2
    return content[:middle] + bytes(512) + content[middle + 512 :]


@pytest.mark.slow
@pytest.mark.parametrize("corrupt", [lambda content: content[:100], zero_middle])
def test_corrupt_entry_is_recompiled(run_agent, tmp_path, corrupt):
    outputs, _ = run_agent()
    for entry in tmp_path.iterdir():
        entry.write_bytes(corrupt(entry.read_bytes()))
    assert run_agent() == (outputs, True)
    assert run_agent() == (outputs, False)


@pytest.mark.slow
def test_corrupt_entry_of_jax_is_removed(run_agent, tmp_path):
    with cache.enable_jax_cache():
        run_agent()
    (entry,) = tmp_path.glob("jax-*/*step*-cache")
    with cache.enable_jax_cache():
        assert entry.exists()
    entry.write_bytes(zero_middle(entry.read_bytes()))
    with cache.enable_jax_cache():
        assert not entry.exists()


@pytest.mark.slow
def test_entry_for_another_cpu_is_not_loaded(run_agent, monkeypatch):
    outputs, _ = run_agent()
    monkeypatch.setattr(cache, "_describe_build", cache._describe_build.__wrapped__)
    assert run_agent() == (outputs, False)
    monkeypatch.setattr(cache, "_get_cpu_features", lambda: ("sse2",))
    assert run_agent() == (outputs, True)


@pytest.mark.slow
def test_directory_writable_by_other_users_is_not_used(run_agent, tmp_path):
    run_agent()
    tmp_path.chmod(0o777)
    assert run_agent()[1]


@pytest.mark.slow
def test_old_entries_are_evicted_and_cache_can_be_disabled(run_agent, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 1)
    run_agent(state_count=4)
    run_agent()
    assert len(list(tmp_path.iterdir())) == 1
    monkeypatch.setenv("VERVE_CACHE_DIR", "")
    assert run_agent()[1]

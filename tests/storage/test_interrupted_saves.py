"""An interrupted save leaves the previous file intact."""

import os
import subprocess
import sys

import pytest

from tests.runtime.toy import ToyAgent
from verve_py.atomic import replace_file

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")

# The script does not import JAX, so it can fork, which makes each killed writer process cheap.
KILL_SCRIPT = """
import itertools, os, pathlib, random, signal, sys, time
from verve_py.storage.reader import read
from verve_py.storage.writer import write_agent

target, *sources = map(pathlib.Path, sys.argv[1:])
agents = [
    (saved.description, {name: array.read() for name, array in saved.arrays.items()}, {})
    for saved in map(read, sources)
]
valid_contents = [source.read_bytes() for source in sources]
rng, interrupted_count = random.Random(0), 0
for _ in range(200):
    read_end, write_end = os.pipe()
    if not (writer_pid := os.fork()):
        try:
            for agent in itertools.cycle(agents):
                write_agent(target, *agent)
                os.write(write_end, b".")
        finally:
            os._exit(1)
    os.close(write_end)
    assert os.read(read_end, 1)
    time.sleep(rng.uniform(0, 0.004))
    os.kill(writer_pid, signal.SIGKILL)
    assert os.waitpid(writer_pid, 0)[1] == signal.SIGKILL
    os.close(read_end)
    assert target.read_bytes() in valid_contents
    temporary_count = len(os.listdir(target.parent)) - 1
    assert temporary_count <= 1
    interrupted_count += temporary_count
print(interrupted_count)
"""


def create_trained_agent(step_count):
    agent = ToyAgent(None, 2, seed=0)
    for step in range(step_count):
        agent.update(None, step / 7)
    return agent


@posix_only
@pytest.mark.slow
def test_200_kills_leave_a_valid_file_and_at_most_one_temporary_file(tmp_path):
    sources, target = [tmp_path / "1.xml", tmp_path / "2.xml"], tmp_path / "saves" / "npc[1].xml"
    target.parent.mkdir()
    for source, step_count in zip(sources, (4000, 5000), strict=True):
        create_trained_agent(step_count).save(source)
    command = [sys.executable, "-W", "ignore", "-c", KILL_SCRIPT, target, *sources]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) > 0  # Some kills interrupted a temporary file's write.
    agent = ToyAgent.load(target)
    assert agent.stats.step_count in (4000, 5000)
    agent.save(target)
    assert list(target.parent.iterdir()) == [target]


@posix_only
def test_save_that_exceeds_the_file_size_limit_leaves_the_old_file(tmp_path):
    import resource

    path, agent = tmp_path / "a.xml", create_trained_agent(5000)
    create_trained_agent(10).save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*a\.xml'"):
            agent.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert ToyAgent.load(path).stats.step_count == 10
    assert list(tmp_path.iterdir()) == [path]


def test_keyboard_interrupt_during_a_save_leaves_the_old_file(tmp_path, monkeypatch):
    def raise_interrupt(descriptor):
        raise KeyboardInterrupt

    (path := tmp_path / "a.xml").write_text("old")
    monkeypatch.setattr(os, "fsync", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        create_trained_agent(1).save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_only_temporary_files_of_the_same_target_are_removed(tmp_path):
    unrelated_names = [".a.xml.backup.tmp", ".b.xml.0123456789ab.tmp", "a.xml.0123456789ab.tmp"]
    for name in (*unrelated_names, ".a.xml.0123456789ab.tmp"):
        (tmp_path / name).touch()
    replace_file(tmp_path / "a.xml", b"new")
    assert {path.name for path in tmp_path.iterdir()} == {*unrelated_names, "a.xml"}


def test_concurrent_saves_of_one_file_all_succeed(tmp_path, monkeypatch):
    path, sync = tmp_path / "a.xml", os.fsync

    def save_concurrently(descriptor):
        monkeypatch.setattr(os, "fsync", sync)
        replace_file(path, b"second")
        monkeypatch.setattr(os, "fsync", save_concurrently)

    monkeypatch.setattr(os, "fsync", save_concurrently)
    replace_file(path, b"first")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("first", [path])

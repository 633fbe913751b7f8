"""Time from process start, beside the import of JAX: `python -m benchmarks.startup`, when idle.

Each case runs in a new process with an empty cache, and then again with the cache that it left.
CPU seconds include those of a background compiler.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import verve_py as verve
from benchmarks.harness import FIRST_SEED, print_header, print_row

_AGENT = "import verve_py as v; a = v.Agent([v.Continuous()] * 16, 4, seed=100); obs = [0.0] * 16\n"
CASES = {
    "First action": _AGENT + "a.update(obs)",
    "First action of a loaded, frozen agent": (
        "import sys, verve_py as v; a = v.load(sys.argv[1]); a.learning = False\n"
        "a.update([0.0] * 16)"
    ),
    "Third action": _AGENT + "for i in range(3): a.update(obs, 1.0)",
    "Third frame of a crowd of 16": (
        _AGENT + "c = v.Crowd(a, 16)\nfor i in range(3): c.update([obs] * 16, 1.0)"
    ),
    "`wait_until_ready`, polled": _AGENT + "while not a.wait_until_ready(1 / 60): pass",
    "`train`, one episode": (
        "import verve_py as v, verve_tasks; v.train(verve_tasks.CartPole(), episodes=1)"
    ),
}


def time_process(code: str, path: Path, cache_directory: str) -> tuple[float, float]:
    """Return the seconds by the clock until `code` is done, and its CPU seconds including exit."""
    command = [sys.executable, "-c", f"{code}\nprint(flush=True)", path]
    environment = os.environ | {"VERVE_CACHE_DIR": cache_directory}
    cpu_start, wall_start = sum(os.times()[2:4]), time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wall_seconds = time.perf_counter() - wall_start
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return wall_seconds, sum(os.times()[2:4]) - cpu_start


def main(names: list[str]) -> None:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "agent.xml")
        agent = verve.Agent([verve.Continuous()] * 16, 4, seed=FIRST_SEED)
        agent.learning = False  # Otherwise it would compile in the background.
        agent.save(path)
        imports = [time_process("import jax", path, "") for _ in range(5)]
        yardstick = list(map(statistics.median, zip(*imports, strict=True)))
        print_header("Seconds", "Empty cache", "Its CPU time", "Cached", "Its CPU time")
        print_row("`import jax`", *(f"{seconds:.1f}" for seconds in yardstick * 2))
        for name in names:
            cache_directory = tempfile.mkdtemp(dir=directory)
            times = [x for _ in range(2) for x in time_process(CASES[name], path, cache_directory)]
            pairs = zip(times, yardstick * 2, strict=True)
            print_row(name, *(f"{seconds:.1f} ({seconds / unit:.1f}x)" for seconds, unit in pairs))


if __name__ == "__main__":
    main([name for name in CASES if not sys.argv[1:] or name.startswith(tuple(sys.argv[1:]))])

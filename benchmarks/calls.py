"""Times the public API: `python -m benchmarks.calls [FILTER ...]`, on an idle machine.

Each case is timed at a typical size and at about ten times that, in a separate process. With
filters, only the rows whose names contain one are timed.
"""

import copy
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import verve_py as verve
from benchmarks.harness import print_header, print_row

WARM_UP_FRAMES, TIMED_FRAMES, EPISODE_LENGTH = 1_200, 400, 50


class AgentCase(NamedTuple):
    class_name: str
    sensors: Any
    action_count: int
    settings: dict[str, Any] | None = None

    def create_agent(self) -> Any:
        return getattr(verve, self.class_name)(
            self.sensors, self.action_count, seed=0, **self.settings or {}
        )

    def sample_observations(self) -> Any:
        rng, count = np.random.default_rng(0), EPISODE_LENGTH * 8
        if isinstance(self.sensors, verve.Discrete):
            return rng.integers(self.sensors.size, size=count).tolist()
        if isinstance(self.sensors, list):
            return (rng.normal(size=(count, len(self.sensors))).cumsum(axis=0) / 10).tolist()
        return list(rng.integers(256, size=(count, *self.sensors.shape), dtype=np.uint8))


def make_continuous_sensors(count: int) -> list[Any]:
    return [verve.Continuous()] * count


AGENT_CASES = {
    "`Agent`, 4 sensors, 2 options": AgentCase("Agent", make_continuous_sensors(4), 2),
    "`Agent`, 40 sensors, 20 options": AgentCase("Agent", make_continuous_sensors(40), 20),
    "`Agent`, 5,120 units": AgentCase("Agent", make_continuous_sensors(4), 2, {"units": 5_120}),
    "`Agent`, 1,000 states": AgentCase("Agent", verve.Discrete(1_000), 4),
    "`Agent`, 10,000 states": AgentCase("Agent", verve.Discrete(10_000), 4),
    "`rl`, 4 sensors, 2 options": AgentCase(
        "Agent", make_continuous_sensors(4), 2, {"architecture": "rl"}
    ),
    "`rl`, 40 sensors, 20 options": AgentCase(
        "Agent", make_continuous_sensors(40), 20, {"architecture": "rl"}
    ),
    "`RevisingAgent`, 4 sensors, 2 options": AgentCase(
        "RevisingAgent", make_continuous_sensors(4), 2
    ),
    "`RevisingAgent`, 40 sensors, 20 options": AgentCase(
        "RevisingAgent", make_continuous_sensors(40), 20
    ),
    "`QLearningAgent`, 1,000 states": AgentCase("QLearningAgent", verve.Discrete(1_000), 4),
    "`QLearningAgent`, 10,000 states": AgentCase("QLearningAgent", verve.Discrete(10_000), 4),
    "`RainbowAgent`, 27x27 RGB": AgentCase("RainbowAgent", verve.Pixels(27, 27), 4),
    "`RainbowAgent`, 84x84 RGB": AgentCase("RainbowAgent", verve.Pixels(84, 84), 4),
}


def time_call(call: Callable[[], Any]) -> float:
    start_time = time.perf_counter()
    call()
    return time.perf_counter() - start_time


def format_duration(duration: float) -> str:
    scale, unit = (1, "s") if duration >= 0.1 else (1e3, "ms") if duration >= 1e-3 else (1e6, "µs")
    return f"{scale * duration:.{int(scale * duration < 10) + int(scale * duration < 1)}f} {unit}"


def time_median(call: Callable[[Any], Any], arguments: Iterable[Any]) -> float:
    return statistics.median(time_call(partial(call, each)) for each in arguments)


def time_per_frame(
    call: Callable[..., Any], observations: Any, frame_count: int = TIMED_FRAMES
) -> float:
    """Return the median duration of `call(obs, frame)`, in seconds."""
    return time_median(
        lambda frame: call(observations[frame % len(observations)], frame), range(frame_count)
    )


def make_update_call(agent: Any, **kwargs: Any) -> Callable[[Any, int], Any]:
    return lambda obs, frame: agent.update(
        obs, float(frame % 7 == 0), terminated=frame % EPISODE_LENGTH == 0, **kwargs
    )


def run_in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def time_construction(case: AgentCase) -> float:
    getattr(verve, case.class_name)  # Exclude the lazy import, which is timed separately.
    return time_call(lambda: case.create_agent().wait_until_ready())


def time_agent_calls(case: AgentCase, directory: Path) -> list[str]:
    cached_construction_time = time_construction(case)
    agent = case.create_agent()
    path = directory / "agent.xml"
    observations = case.sample_observations()
    time_per_frame(make_update_call(agent), observations, WARM_UP_FRAMES)
    times = [cached_construction_time, time_per_frame(make_update_call(agent), observations)]
    agent.learning = False
    for call in (
        make_update_call(agent),
        lambda obs, _: agent.act(obs),
        lambda obs, _: agent.value(obs),
        lambda *_: agent.stats,
    ):
        times.append(time_per_frame(call, observations))
    times += [time_median(call, [path] * 3) for call in (agent.save, verve.load)]
    times.append(time_median(copy.deepcopy, [agent] * 3))

    from verve_py.export import to_c

    return [
        *map(format_duration, times),
        "" if agent.learner.uses_image_input else format_duration(time_call(partial(to_c, agent))),
    ]


def time_input_formats(scale: int, _: Path) -> dict[str, float]:
    """Time each input format with the `rl` agent, for which parsing is the largest fraction."""
    from gymnasium.spaces import Box, Discrete

    case = AgentCase("Agent", make_continuous_sensors(4 * scale), 2 * scale, {"architecture": "rl"})
    names, rows = [f"s{index}" for index in range(4 * scale)], case.sample_observations()
    list_agent = case.create_agent()
    dict_agent = case._replace(sensors=dict.fromkeys(names, verve.Continuous())).create_agent()
    spaces = Box(-np.inf, np.inf, (4 * scale,)), Discrete(2 * scale)
    from_spaces = partial(verve.Agent.from_spaces, *spaces, architecture="rl", seed=0)
    variants = {
        "a list": (make_update_call(list_agent), rows),
        "a dict": (
            make_update_call(dict_agent),
            [dict(zip(names, each, strict=True)) for each in rows],
        ),
        "an array": (make_update_call(from_spaces()), list(np.array(rows, np.float32))),
        "a mask": (make_update_call(case.create_agent(), mask=[True, False] * scale), rows),
        "`dt`": (make_update_call(case.create_agent(), dt=0.05), rows),
    }
    times = {
        f"`rl` `update` with {label}": time_per_frame(*variant)
        for label, variant in variants.items()
    }
    return times | {"`from_spaces`, shape known": time_call(from_spaces)}


def time_interactive_calls(scale: int, directory: Path) -> dict[str, float]:
    case = AgentCase("Agent", make_continuous_sensors(4 * scale), 2 * scale)
    agent, rows = case.create_agent(), case.sample_observations()
    agent.wait_until_ready()
    update = make_update_call(agent)
    time_per_frame(update, rows, WARM_UP_FRAMES)
    episode = [(obs, index % 2, 0.0) for index, obs in enumerate(rows[:100])]

    def demonstrate_action(obs: Any, frame: int) -> None:
        update(obs, frame)
        agent.override_action(0, demonstration=True)

    with verve.TensorBoardLogger(agent, directory / "logs", interval=1) as logger:
        # The logger writes only after a new step.
        log_time = time_median(lambda _: logger.log_frame(), map(update, rows, range(len(rows))))
    return {
        "`imagine`, first": time_call(partial(agent.imagine, rows[0])),
        "`imagine`": time_median(agent.imagine, rows),
        "`get_action_values`": time_median(agent.get_action_values, rows),
        "`get_sensor_importances`, first": time_call(agent.get_sensor_importances),
        "`get_sensor_importances`": time_call(agent.get_sensor_importances),
        "`log_frame` that writes": log_time,
        "`update` and a demonstration": time_per_frame(demonstrate_action, rows),
        "`learn_from_episodes`, 100 steps": time_call(partial(agent.learn_from_episodes, episode)),
        "`change_spaces`, one more option": time_call(
            partial(agent.change_spaces, actions=2 * scale + 1)
        ),
    }


def time_summarized_inputs(scale: int, _: Path) -> dict[str, float]:
    """Time frozen agents, for which building the summary is the largest fraction."""
    case = AgentCase("Agent", make_continuous_sensors(4 * scale), 2, {"use_history": True})
    fields = {"dx": verve.Continuous(), "dy": verve.Continuous()}
    history_agent = case.create_agent()
    entity_agent = verve.Agent({"items": verve.Entities(fields, 20 * scale)}, 2, seed=0)
    history_agent.learning = entity_agent.learning = False
    arrays = np.random.default_rng(0).normal(size=(EPISODE_LENGTH, 20 * scale, 2))
    entity_lists = {
        "an array of entities": list(arrays),
        "a list of entity dicts": [
            [dict(zip(fields, row, strict=True)) for row in rows] for rows in arrays.tolist()
        ],
    }
    history_time = time_per_frame(make_update_call(history_agent), case.sample_observations())
    return {"Frozen `update` with `use_history`": history_time} | {
        f"Frozen `update` with {label}": time_per_frame(
            make_update_call(entity_agent), [{"items": items} for items in lists]
        )
        for label, lists in entity_lists.items()
    }


def time_crowd(scale: int, directory: Path) -> dict[str, float]:
    size, case = 64 * scale, AgentCase("Agent", make_continuous_sensors(4), 2)
    agent, path = case.create_agent(), directory / "crowd.xml"
    first_time = time_call(partial(verve.Crowd, agent, size))
    crowd, rows = verve.Crowd(agent, size), np.array(case.sample_observations())
    batches = [
        rows.take(np.arange(size) + frame, axis=0, mode="wrap") for frame in range(EPISODE_LENGTH)
    ]
    return {
        "`Crowd(...)`, first": first_time,
        "`Crowd.update` with an array": time_per_frame(make_update_call(crowd), batches, 200),
        "`Crowd.update` with lists": time_per_frame(
            make_update_call(crowd), np.array(batches).tolist(), 100
        ),
        "`Crowd.save`": time_median(crowd.save, [path] * 3),
        "`Crowd.load`": time_median(verve.Crowd.load, [path] * 3),
    }


def time_solver(scale: int, _: Path) -> dict[str, float]:
    from benchmarks.tabular.problems import generate_sparse_mdp
    from verve_py import tabular

    problem = generate_sparse_mdp(
        state_count=10_000 * scale, action_count=4, successor_count=5, seed=0
    )

    def solve_mdp(_: None = None) -> None:
        tabular.solve(tabular.MDP.from_sparse(*problem, discount=0.95))

    return {
        "`tabular.solve`, first": time_call(solve_mdp),
        "again": time_median(solve_mdp, [None] * 3),
    }


def time_python(*arguments: Any, cwd: Path) -> float:
    command = [sys.executable, *map(str, arguments)]
    return time_call(partial(subprocess.run, command, cwd=cwd, check=True, capture_output=True))


def time_command(line: str, directory: Path) -> float:
    return time_python("-m", "verve_py.cli", *line.split(), cwd=directory)


def time_server_startup(directory: Path) -> Iterator[tuple[str, float]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    command = [sys.executable, "-m", "verve_py.cli", "serve", "--port", str(address[1])]
    start_time = time.perf_counter()
    with subprocess.Popen(
        command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as server:
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(address) == 0:
                    break
            time.sleep(0.005)
        listen_time = time.perf_counter() - start_time
        server.stdout.readline()
        ready_time = time.perf_counter() - start_time
        server.terminate()
    yield "`verve serve`, until it listens", listen_time
    yield "until it answers", ready_time


def time_commands(scale: int, directory: Path) -> dict[str, float]:
    side = round(20 * scale**0.5)
    (directory / "map.txt").write_text("*" * (side - 1) + "R\n" + ("*" * side + "\n") * (side - 1))
    run = f"run pendulum --episodes {10 * scale} --save run.xml --overwrite"
    lines = {
        "`verve run pendulum`": run,
        "again, with `--load`": f"{run} --load run.xml",
        "`verve inspect`": "inspect run.xml",
        "`verve export`": "export run.xml",
        "`verve solve`": "solve map.txt",
        "`verve study passive --quick`": f"study passive --quick --seeds {2 * scale} --overwrite",
    }
    return {name: time_command(line, directory) for name, line in lines.items()}


def time_process_starts(directory: Path) -> Iterator[tuple[str, float]]:
    yield "`python`", time_median(lambda code: time_python("-c", code, cwd=directory), ["pass"] * 3)
    for code in ("import verve_py", "import jax", "from verve_py import Agent"):
        yield (
            f"`{code}`",
            time_median(lambda code: time_python("-c", code, cwd=directory), [code] * 3),
        )
    for line in ("--help", "list", "study"):
        yield f"`verve {line}`", time_median(partial(time_command, directory=directory), [line] * 3)
    yield from time_server_startup(directory)


SCALED_BENCHMARKS = {
    "Forms: 4 sensors, 2 options": time_input_formats,
    "Interactive: 4 sensors, 2 options": time_interactive_calls,
    "Summaries: 4 sensors, 20 entities": time_summarized_inputs,
    "Crowd: 64 bodies": time_crowd,
    "Solver: 10,000 states": time_solver,
    "Commands: 10 episodes, 400 cells, 2 seeds": time_commands,
}


def main(filters: list[str], directory: Path) -> None:
    def is_selected(name: str) -> bool:
        return not filters or any(text in name for text in filters)

    def use_empty_cache() -> None:
        os.environ["VERVE_CACHE_DIR"] = tempfile.mkdtemp(dir=directory)

    def run_at_scale(name: str, scale: int) -> dict[str, float]:
        use_empty_cache()
        return run_in_new_process(SCALED_BENCHMARKS[name], scale, directory)

    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    if case_names := list(filter(is_selected, AGENT_CASES)):
        calls = "`update`", "Not learning", "`act`", "`value`", "`stats`", "`save`", "`load`"
        print_header("Agent", "First build", "Cached", *calls, "`deepcopy`", "`to_c`")
    for name in case_names:
        use_empty_cache()
        first_time = run_in_new_process(time_construction, AGENT_CASES[name])
        print_row(
            name,
            format_duration(first_time),
            *run_in_new_process(time_agent_calls, AGENT_CASES[name], directory),
        )
    if groups := list(filter(is_selected, SCALED_BENCHMARKS)):
        print_header("Call", "Usual size", "Ten times")
    for name in groups:
        print_row(f"**{name}**", "", "")
        base_times, large_times = run_at_scale(name, 1), run_at_scale(name, 10)
        for call in base_times:
            print_row(call, format_duration(base_times[call]), format_duration(large_times[call]))
    if is_selected("Starts"):
        print_header("Starts of a whole process", "Time")
        for name, duration in time_process_starts(directory):
            print_row(name, format_duration(duration))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(sys.argv[1:], Path(temporary_directory))

"""Runs that each compile the whole learner again: with sanitizers, for the web, or under `vmap`."""

import http.server
import os
import re
import threading
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import verve_py as verve
from tests.agent.test_agent import are_trees_equal, create_agent, run_frames
from tests.export.test_agents import assert_sanitizers_pass, build_checker, run_random_steps
from tests.export.test_examples import run_command, run_readme_commands
from verve_py import Continuous, Discrete
from verve_py import agent as functional_api


def test_planning_agent_with_every_kind_of_sensor_and_head_matches_python(find_program, tmp_path):
    sensors = [Continuous(-3, 3, circular=True), Discrete(3), Continuous(), Discrete(40)]
    actions = [Discrete(10), Continuous(-2, 2)]
    agent = verve.Agent(sensors, actions, architecture="model_rl", units=100, seed=1)
    checker = build_checker(agent, tmp_path, find_program("clang"), "-O1", "-DVERVE_ONE_WIDTH")
    run_random_steps(checker, agent, 300)


def test_default_agent_passes_sanitizers(default_sources, find_program, tmp_path):
    assert_sanitizers_pass(default_sources, find_program("clang"), tmp_path)


def test_web_page_learns_in_webassembly(find_program, tmp_path):
    find_program("clang"), find_program("wasm-ld", "wasm-ld-14")
    chromium = find_program("chromium", "chromium-browser", "google-chrome")
    site = tmp_path / "site"
    run_readme_commands("web", site)
    flags = [
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),  # Chromium refuses to sandbox root.
        *(f"--user-data-dir={tmp_path / 'profile'}", "--virtual-time-budget=15000", "--dump-dom"),
    ]
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = run_command([chromium, *flags, f"http://127.0.0.1:{server.server_port}"], site)
        finally:
            server.shutdown()
    # Under a random policy, an episode lasts half a second.
    assert float(re.search(r"The longest lasted ([\d.]+) s", page)[1]) >= 4


def test_pure_step_runs_population_under_jit_vmap_and_scan():
    agent = create_agent()
    blueprint, rates = agent.blueprint, agent.settings.rates()

    def run_agent(seed):
        def step_agent(state, t):
            observation = jnp.stack([jnp.sin(t), t % 7, t % 3])
            return functional_api.step(
                blueprint, rates, state, verve.Frame(observation, jnp.cos(t))
            )

        return jax.lax.scan(
            step_agent, functional_api.init(blueprint, seed), jnp.arange(8, dtype=jnp.float32)
        )

    with jax.enable_x64(True):  # The stricter mode, in which a dtype could widen.
        compiler_options = {"xla_backend_optimization_level": 0}
        states, actions = jax.jit(jax.vmap(run_agent), compiler_options=compiler_options)(
            jnp.arange(2, dtype=jnp.uint32)
        )
    assert [["left", "stay", "right"][int(a)] for a in actions[0, :, 0]] == run_frames(
        agent, range(8)
    )
    first, second = (jax.tree.map(partial(jnp.take, indices=i, axis=0), states) for i in (0, 1))
    np.testing.assert_allclose(
        functional_api.evaluate(blueprint, first, [0, 3, 1])[1], agent.value([0, 3, 1]), atol=0.02
    )
    assert not are_trees_equal(first, second)
    agent.state = second
    assert agent.stats.steps == 7

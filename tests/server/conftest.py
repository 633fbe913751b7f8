import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.client import make_options
from verve_py.server.server import Server


@pytest.fixture
def agent_path(tmp_path):
    return tmp_path / "npc.xml"


@pytest.fixture
def start_server(agent_path):
    """Run a server on a thread and yield its port. After the block it has saved and stopped."""

    @contextlib.contextmanager
    def run_server(*, once=False, path=agent_path, **overrides):
        with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
            server = Server(listener, make_options(path, **overrides))
            future = pool.submit(server.serve_games, once=once)
            try:
                yield listener.getsockname()[1]
                if once:
                    future.result(timeout=300)
            finally:
                server.request_stop()
                future.result()

    return run_server

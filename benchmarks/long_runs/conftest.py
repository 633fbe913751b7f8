from tests.conftest import find_program, pytest_configure
from tests.examples.test_pygame import init_headless_pygame
from tests.export.conftest import default_agent, default_sources
from tests.server.conftest import agent_path, start_server

__all__ = [
    "agent_path",
    "default_agent",
    "default_sources",
    "find_program",
    "init_headless_pygame",
    "pytest_configure",
    "start_server",
]

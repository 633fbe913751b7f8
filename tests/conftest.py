import os
import shutil

import jax
import pytest

from verve_py.runtime import runner


def pytest_configure(config):
    # Not in pyproject.toml, since CI also runs a copy of the tests against the built wheel.
    config.addinivalue_line("markers", "slow: compiles a learner, builds C or starts a process.")
    config.addinivalue_line(
        "markers",
        "unoptimized: compiles a module's JAX functions without optimisation, which suits many "
        "small functions that run briefly. Set it in `pytestmark`, and only if the module builds "
        "no agent, since the program cache would keep the unoptimised code.",
    )
    config.addinivalue_line("filterwarnings", "error::pytest.PytestUnknownMarkWarning")
    config.option.loadscopereorder = False  # Otherwise xdist sorts the files by their test count.
    runner.PREFETCH_DELAY = None  # Compile only what a test uses.


def is_unoptimized(node):
    return node.get_closest_marker("unoptimized") is not None


def pytest_collection_modifyitems(items):
    """Run the unoptimised files last. They are short, so the workers finish at similar times."""
    items.sort(key=is_unoptimized)


@pytest.fixture(scope="module", autouse=True)
def configure_compiler(request):
    jax.config.update("jax_disable_most_optimizations", is_unoptimized(request.node))


@pytest.fixture(scope="session", autouse=True)
def isolate_program_cache(tmp_path_factory):
    """Use a temporary cache unless VERVE_CACHE_DIR is set. Workers and subprocesses share it."""
    directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        directory = directory.parent
    if not os.environ.get("VERVE_CACHE_DIR"):
        os.environ["VERVE_CACHE_DIR"] = str(directory / "programs")


@pytest.fixture(scope="session")
def find_program():
    """A function that returns the path of an executable, given its alternative names.

    If none is installed it skips the test, or fails it when VERVE_SKIP_NOTHING is set.
    """

    def find_first_installed(*names):
        for path in filter(None, map(shutil.which, names)):
            return path
        abort_test = pytest.fail if os.environ.get("VERVE_SKIP_NOTHING") else pytest.skip
        return abort_test(f"{' or '.join(names)} is not installed")

    return find_first_installed

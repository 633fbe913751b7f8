"""The package's import rules, which docs/contributing.md describes."""

import ast
import re
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

import verve_py

PACKAGE_DIRECTORY = Path(verve_py.__file__).parent
LEARNERS = {"agent", "rainbow", "revision", "tabular"}
GENERIC_TOOLS = {"catalog", "export", "studies", "training"}  # These work with any learner.
# From the lowest to the highest. A package may import from its own layer and those below.
LAYERS = [
    {"atomic", "plotting"},
    {"xla"},
    {"core"},
    {"spaces"},
    {"inputs", "storage", "task"},
    {"runtime"},
    {"features"},
    LEARNERS,
    GENERIC_TOOLS | {"server"},
    {"cli"},
]
LAYER_INDICES = {package: index for index, layer in enumerate(LAYERS) for package in layer}

# `multihost_utils` is a documented module, although it is under `jax.experimental`.
INTERNAL_NAME = re.compile(
    r"jaxlib\b|jax\.(_src|core|extend|ffi|interpreters|lib|experimental(?!\.multihost_utils))\b"
)
INTERNAL_ATTRIBUTE = re.compile(r"_executable|unsafe_buffer_pointer|_xla_\w+")
XLA_OPTION = re.compile(r"_?xla_\w+|XLA_FLAGS")


def list_source_files():
    return sorted(PACKAGE_DIRECTORY.rglob("*.py"))


def get_package_name(path):
    return path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")


def iter_used_names(source):
    """Yield the dotted names that `source` imports or reads, even inside a function."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "A relative import would escape these rules."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


def find_imported_packages(source):
    packages = set()
    for name in iter_used_names(source):
        if name.startswith("verve_py."):
            member = name.split(".")[1]
            module = verve_py._MODULES.get(member, member)  # Resolves a name such as `Agent`.
            packages.add(module.split(".")[0])
    return packages & LAYER_INDICES.keys()


def find_jax_internals(source):
    names = [name for name in iter_used_names(source) if INTERNAL_NAME.match(name)]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and INTERNAL_ATTRIBUTE.fullmatch(node.attr):
            names.append(node.attr)
        elif isinstance(node, ast.keyword) and XLA_OPTION.fullmatch(node.arg or ""):
            names.append(node.arg)
        elif isinstance(node, ast.Constant) and XLA_OPTION.fullmatch(str(node.value)):
            names.append(node.value)
    return names


@pytest.fixture(scope="module")
def sources():
    """The source of each module but the top `__init__`, which imports the public names lazily."""
    paths = [path for path in list_source_files() if get_package_name(path) != "__init__"]
    return {path: path.read_text("utf-8") for path in paths}


@pytest.fixture(scope="module")
def import_graph(sources):
    graph = {}
    for path, source in sources.items():
        package = get_package_name(path)
        graph.setdefault(package, set()).update(find_imported_packages(source) - {package})
    return graph


def test_every_package_has_a_layer(import_graph):
    assert import_graph.keys() == LAYER_INDICES.keys()


def test_no_package_imports_a_higher_layer(import_graph):
    upward_imports = [
        (package, imported)
        for package, imports in import_graph.items()
        for imported in imports
        if LAYER_INDICES[imported] > LAYER_INDICES[package]
    ]
    assert upward_imports == []


def test_packages_have_no_import_cycle(import_graph):
    try:
        TopologicalSorter(import_graph).prepare()
    except CycleError as error:
        pytest.fail(f"Import cycle: {error.args[1]}")


@pytest.mark.parametrize("package", sorted(LEARNERS | GENERIC_TOOLS))
def test_learners_and_generic_tools_import_no_other_learner(import_graph, package):
    assert import_graph[package] & LEARNERS == set()


def test_only_storage_imports_lxml_and_nothing_imports_development_code(sources):
    for path, source in sources.items():
        forbidden = {"benchmarks", "tests", "verve_tasks"}
        if get_package_name(path) != "storage":
            forbidden.add("lxml")
        pattern = rf"^\s*(?:from|import) ({'|'.join(forbidden)})\b"
        assert re.findall(pattern, source, re.MULTILINE) == [], path


def test_only_the_xla_package_uses_jax_internals(sources):
    internals_by_file = {
        str(path.relative_to(PACKAGE_DIRECTORY)): names
        for path, source in sources.items()
        if get_package_name(path) != "xla" and (names := find_jax_internals(source))
    }
    assert internals_by_file == {}


@pytest.mark.parametrize(
    "source",
    [
        "import jaxlib",
        "from jax import extend",
        "from jax.experimental.xla_metadata import set_xla_metadata",
        "jax._src.xla_bridge.backends()",
        "compiled._executable",
        "options = {'xla_cpu_multi_thread_eigen': False}",
        "options = dict(xla_cpu_multi_thread_eigen=False)",
    ],
)
def test_use_of_jax_internals_is_detected(source):
    assert find_jax_internals(source)


@pytest.mark.parametrize(
    "source",
    [
        "import verve_py.agent.state",
        "from verve_py import Agent",
        "verve_py.Crowd",
        "def load():\n    from verve_py.agent import state",
    ],
)
def test_import_of_a_package_is_detected(source):
    assert find_imported_packages(source) == {"agent"}

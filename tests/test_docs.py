"""The manual's examples run, its links resolve, and its names match the code.

A page's `python` blocks, and the `verve` lines of its `sh` blocks, run in order, in one namespace
and an empty directory. A block after the line `<!-- long run -->` is only parsed.
"""

import ast
import inspect
import itertools
import random
import re
import shlex
from pathlib import Path
from pkgutil import iter_modules, resolve_name
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.main import get_command

import verve_py as verve
from verve_py import catalog, tabular
from verve_py.cli.app import app, main
from verve_py.training import random_run
from verve_tasks import Maze

MARKDOWN = MarkdownIt().enable("table")
ROOT = Path(__file__).parents[1]
DOCS_PAGES = sorted(ROOT.glob("docs/*.md"))
MANUAL_PAGES = [ROOT / "README.md", *DOCS_PAGES]
ALL_PAGES = [*MANUAL_PAGES, *sorted(ROOT.glob("bindings_examples/**/README.md"))]
COMMANDS = get_command(app).commands
OPTION_PATTERN = r"(?<![\w-])--?[a-z][\w-]*"


def get_relative_path(page):
    return page.relative_to(ROOT).as_posix()


def parse_markdown(page):
    return MARKDOWN.parse(page.read_text("utf-8"))


def iter_code_blocks(page):
    """Yield (fenced block, whether it is marked as a long run)."""
    for previous, token in itertools.pairwise(parse_markdown(page)):
        if token.type == "fence":
            yield token, previous.content.strip() == "<!-- long run -->"


def parse_verve_commands(block):
    """Return the arguments of each `verve` command in an `sh` block."""
    lines = block.content.replace("\\\n", "").splitlines() if block.info == "sh" else []
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("verve ")]


def run_examples(page):
    """Run the code blocks of `page`, and return their global namespace."""
    namespace = {"__name__": "__main__"}
    for block, is_long_run in iter_code_blocks(page):
        if block.info == "python":
            # The padding makes a traceback's line numbers those of the page.
            code = compile("\n" * (block.map[0] + 1) + block.content, page, "exec")
            if not is_long_run:
                exec(code, namespace)
        elif not is_long_run:
            for arguments in parse_verve_commands(block):
                assert arguments[0] != "serve", "`verve serve` never exits; mark it as a long run."
                assert main(arguments) == 0, arguments
    return namespace


def check_readme(namespace):
    agent = verve.load("npc.xml")
    assert [agent.act({"gap": gap}) for gap in (-5, 5)] == ["left", "right"]


def check_agent(namespace):
    assert list(namespace["agent"].actions) == ["steer", "fire"]
    assert namespace["state"].stats.units == 1


def check_crowd(namespace):
    crowd = verve.load("crowd.xml")
    assert (crowd.size, crowd.act([0, 0, 0.1, 0.5])) == (16, 1)  # The pole is falling to the right.


def check_guide(namespace):
    # A script fetches about 60 times a minute, and an agent with no reward about 6.
    assert namespace["fetch_counts"][-1] > 30
    assert not namespace["dog"].learning
    # The winning move leaves a multiple of five.
    for sticks in (6, 7, 8, 9, 12, 13, 14):
        assert (sticks - 1 - namespace["player"].act(sticks)) % 5 == 0, sticks


def check_interactive(namespace):
    assert namespace["agent"].get_sensor_importances() == {"noise": 0, "cue": 1}


def check_studies(namespace):
    assert namespace["study"](quick=True).csv().count("step size 0.5") == 5


def check_tabular(namespace):
    assert namespace["solution"].converged
    assert namespace["returns"].max() > 2.9
    assert namespace["agent"].act(36) == 0  # Up, since the cliff is to the right.
    assert (namespace["explorer"].cells == tabular.Cell.VISITED).sum() == 10


def check_tasks(namespace):
    blocks = iter_code_blocks(ROOT / "docs/tasks.md")
    assert [Maze(block.content).optimum for block, _ in blocks if not block.info] == [11, 4]
    assert sum(namespace["steps"]) < sum(namespace["random_steps"]) / 2
    episodes = random_run(namespace["Corridor"]()).play(10)
    assert any(episode.total_reward == 1 for episode in episodes)


def check_training(namespace):
    assert namespace["final_lengths"].min() < 30 < namespace["population"].lengths[..., 0].mean()
    population = namespace["evaluated"]
    assert population.test_lengths.shape == (*population.measures.shape, 1) == (8, 4, 1)


PAGE_CHECKS = {
    "README.md": check_readme,
    "docs/agent.md": check_agent,
    "docs/crowd.md": check_crowd,
    "docs/guide.md": check_guide,
    "docs/interactive.md": check_interactive,
    "docs/studies.md": check_studies,
    "docs/tabular.md": check_tabular,
    "docs/tasks.md": check_tasks,
    "docs/training.md": check_training,
}


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted({*map(get_relative_path, MANUAL_PAGES), *PAGE_CHECKS}))
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random.seed(0)
    namespace = run_examples(ROOT / page)
    if page in PAGE_CHECKS:
        PAGE_CHECKS[page](namespace)


def iter_local_links(page):
    """Yield (target path, anchor) for each link or image without a URL scheme."""
    html = MARKDOWN.render(page.read_text("utf-8"))
    for link in map(urlsplit, re.findall(r' (?:href|src)="([^"]*)"', html)):
        if not link.scheme:
            yield (page.parent / (link.path or page.name)).resolve(), link.fragment


def get_anchors(page):
    pairs = itertools.pairwise(parse_markdown(page))
    headings = [text.content for opening, text in pairs if opening.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=get_relative_path)
def test_links_resolve(page):
    for target, anchor in iter_local_links(page):
        assert target.exists()
        if anchor:
            assert anchor in get_anchors(target), f"{get_relative_path(target)} has no #{anchor}"


def test_readme_links_to_every_page():
    assert {*DOCS_PAGES} <= {target for target, _ in iter_local_links(ROOT / "README.md")}


def test_every_image_is_referenced():
    targets = {target for page in ALL_PAGES for target, _ in iter_local_links(page)}
    assert {*ROOT.glob("docs/images/*")} <= targets


def parse_api_page():
    """Return {module or class of a heading: {name in its table: signature text, or ""}}."""
    api = {}
    for section in (ROOT / "docs/api.md").read_text("utf-8").split("# `")[1:]:
        first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
        api[resolve_name(section.partition("`")[0])] = dict(
            re.findall(r"`(\w+)(.*?)`", first_cells)
        )
    return api


def format_signature(function):
    """Return the signature of `function` without `self` and annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def test_api_page_signatures_match_code():
    for owner, entries in parse_api_page().items():
        for name, documented in entries.items():
            member = getattr(owner, name)
            if documented or inspect.isfunction(member) or inspect.ismethod(member):
                assert name + documented == name + format_signature(member)


def test_api_page_lists_every_exported_name():
    api = parse_api_page()
    subpackages = [info.name for info in iter_modules(verve.__path__, "verve_py.") if info.ispkg]
    for package in map(resolve_name, {"verve_py", "verve_tasks", *subpackages} - {"verve_py.cli"}):
        assert {*getattr(package, "__all__", ())} == {*api.get(package, ())}, package


def test_api_page_lists_every_public_agent_member():
    api, agent_classes = parse_api_page(), [verve.Crowd, *map(catalog.get_agent_class, verve.KINDS)]
    documented = {name for owner in agent_classes for name in api.get(owner, ())}
    for agent_class in agent_classes:
        assert {name for name in dir(agent_class) if name[0] != "_"} <= documented, agent_class


def iter_imported_names(page):
    """Yield (module, name) for each name that the examples on `page` import from the project."""
    for block, _ in iter_code_blocks(page):
        for node in ast.walk(ast.parse(block.content if block.info == "python" else "")):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("verve_"):
                yield from ((resolve_name(node.module), alias.name) for alias in node.names)


def test_api_page_lists_every_name_that_examples_import():
    api = parse_api_page()
    documented_modules = {owner.__name__ for owner in api if inspect.ismodule(owner)}
    imported = [entry for page in ALL_PAGES for entry in iter_imported_names(page)]
    assert imported
    for module, name in imported:
        qualified_name = f"{module.__name__}.{name}"
        assert name in api.get(module, ()) or qualified_name in documented_modules, qualified_name


@pytest.mark.parametrize("command", sorted(COMMANDS))
def test_documented_options_match_command(command):
    spellings = [{*param.opts, *param.secondary_opts} for param in COMMANDS[command].params]
    options = [names for names in spellings if min(names).startswith("-")]
    assert f"`verve {command}" in (ROOT / "docs/cli.md").read_text("utf-8")
    manual = "\n".join(page.read_text("utf-8") for page in ALL_PAGES)
    documented = re.findall(OPTION_PATTERN, manual)
    assert [names for names in options if names.isdisjoint(documented)] == []
    invocations = " ".join(re.findall(rf"verve {command} [^`\n]*", manual))
    assert {*re.findall(OPTION_PATTERN, invocations)} <= {"--help"}.union(*options)

"""The `inspect` command."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from verve_py.cli.outputs import OutputPaths

if TYPE_CHECKING:
    from verve_py.revision.rule_set import RuleSet
    from verve_py.storage.record import SavedAgent


def inspect_agent(
    path: Annotated[Path, Argument(metavar="FILE", help="A saved agent.")],
    show_all_rules: Annotated[
        bool, Option("--all", help="List all of a revising agent's rules, not only the first.")
    ] = False,
    plot: Annotated[
        Path | None,
        Option(metavar="FILE", help="Plot a revising agent's regions (.png, .svg, .pdf)."),
    ] = None,
    x_sensor: Annotated[
        str | None, Option("-x", metavar="SENSOR", help="The sensor on the plot's x axis.")
    ] = None,
    y_sensor: Annotated[
        str | None, Option("-y", metavar="SENSOR", help="The sensor on the plot's y axis.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        Option("--at", metavar="SENSOR=X", help="Fix another sensor at X instead of its median."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let the plot replace an existing file.")
    ] = False,
) -> None:
    """Show a saved agent's sensors, actions, settings, statistics, and importances or rules."""
    from verve_py.cli.display import tables
    from verve_py.cli.display.console import create_console
    from verve_py.storage.reader import read

    if plot is None and (x_sensor or y_sensor or assignments):
        raise ValueError("-x, -y and --at configure the plot, so they need --plot FILE.")
    OutputPaths(plot=plot).validate(overwrite=overwrite)
    fixed_values, saved = dict(map(_parse_assignment, assignments or [])), read(path)
    if saved.description.kind != "revising":
        if plot or show_all_rules:
            raise ValueError(
                f"{path} contains an agent of kind {saved.description.kind!r}. "
                "--all and --plot require a revising agent."
            )
        tables.print_agent(path, saved)
        if saved.description.kind == "agent":
            tables.print_importances(_measure_importances(saved))
        return

    rule_set = _load_rule_set(saved)
    if plot:
        from verve_py.revision.plot import plot_regions

        plot_regions(rule_set, plot, x=x_sensor, y=y_sensor, at=fixed_values)
    tables.print_agent(path, saved)
    tables.print_rules(rule_set, show_all=show_all_rules)
    if plot:
        create_console().print(f"\nWrote {plot}.")


def _measure_importances(saved: "SavedAgent") -> dict[str, float]:
    from verve_py.agent.agent import Agent
    from verve_py.agent.importances import measure_importances
    from verve_py.runtime.definition import AgentDefinition

    return measure_importances(*AgentDefinition.load_with_state(Agent.kind, Agent.learner, saved))


def _load_rule_set(saved: "SavedAgent") -> "RuleSet":
    """Read the rules without compiling the agent or requiring its custom split criterion."""
    from verve_py.revision import RevisingAgent
    from verve_py.revision.rule_set import RuleSet
    from verve_py.training.member import Member

    settings = saved.description.settings | {"criterion": "none"}
    description = replace(saved.description, settings=settings)
    member = Member.from_saved(replace(saved, description=description), RevisingAgent)
    algorithm_config: Any = member.config.static.algorithm_config
    return RuleSet(description, algorithm_config, member.state)


def _parse_assignment(text: str) -> tuple[str, float]:
    sensor_name, _, value = text.rpartition("=")
    try:
        return sensor_name.strip(), float(value)
    except ValueError:
        raise ValueError(f"--at takes SENSOR=NUMBER, such as speed=0.5, got {text!r}.") from None

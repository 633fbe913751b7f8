"""The `study` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from verve_py.cli.outputs import validate_output_directory

_QUICK_SEED_COUNT = 2


def run_study(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Omit it to list the studies.")
    ] = None,
    seeds: Annotated[
        int | None,
        Option(min=1, max=100_000, metavar="N", help="The seed count; each study has a default."),
    ] = None,
    output_directory: Annotated[
        Path, Option("--out", metavar="DIR", help="The directory for NAME.png, .csv and .md.")
    ] = Path(),
    quick: Annotated[bool, Option("--quick", help="Run a short smoke test of the study.")] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Let the results replace existing files.")
    ] = False,
) -> None:
    """Repeat an experiment from the papers over many seeds, and write its figure and data."""
    from verve_py import catalog
    from verve_py.cli.display import tables
    from verve_py.cli.display.console import create_console

    if name is None:
        tables.print_entry_points(
            {name: name for name in catalog.list_study_names()}, catalog.get_study
        )
        return
    study, console = catalog.get_study(name), create_console()
    paths = [output_directory / f"{name}{suffix}" for suffix in (".png", ".csv", ".md")]
    validate_output_directory(output_directory, dict.fromkeys(paths, overwrite))

    from verve_py.atomic import replace_file
    from verve_py.studies import held_out

    seed_count = seeds or (_QUICK_SEED_COUNT if quick else None)
    with console.status(f"Running {name}"):
        if seed_count is None:
            report = study(quick=quick)
        else:
            report = study(held_out(seed_count), quick=quick)
        contents = report.png(), report.csv().encode(), report.markdown().encode()
    output_directory.mkdir(parents=True, exist_ok=True)
    for path, content in zip(paths, contents, strict=True):
        replace_file(path, content)
    console.print(report.markdown())
    console.print(f"Wrote {paths[0]}, {paths[1]} and {paths[2]}.")

"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="A saved agent.")],
    name: Annotated[
        str, Option("--name", metavar="NAME", help="Names the two files, and starts each function.")
    ] = "npc",
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder to write in; with --state, the XML file to write."),
    ] = None,
    act_only: Annotated[
        bool, Option("--act-only", help="Leave out all learning, for a small device.")
    ] = False,
    double: Annotated[
        bool, Option("--double", help="Pass observations and actions as doubles.")
    ] = False,
    csharp: Annotated[
        bool, Option("--csharp", help="Also write a C# class that calls the C, as in Unity.")
    ] = False,
    state: Annotated[
        Path | None,
        Option(metavar="FILE", help="Turn a state that the game stored back into an XML agent."),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace files that no export wrote.")
    ] = False,
) -> None:
    """Write an agent as plain C that keeps learning inside a game."""
    from verve_py.cli import exporting, wrappers

    if state is None:
        directory = out or Path()
        # An existing wrapper is always regenerated, since a stale one would have the wrong sizes.
        csharp = csharp or wrappers.has_generated_wrapper(name, directory)
        if csharp:
            wrappers.check_wrapper_path(name, directory, overwrite=overwrite)
        exporting.write_c(
            file, name, directory, act_only=act_only, double=double, overwrite=overwrite
        )
        if csharp:
            wrappers.write_wrapper(name, directory)
    elif out is None or act_only or double or csharp:
        raise ValueError("--state goes with --out alone: verve export A.xml --state S --out B.xml")
    else:
        exporting.write_xml(file, state, out, overwrite=overwrite)

"""The `list` command."""


def list_tasks() -> None:
    """List the tasks that an agent can be trained on."""
    from verve_py import catalog
    from verve_py.cli.display import tables

    labels = {name: "MAZE.txt" if name == "maze" else name for name in catalog.names()}
    tables.print_entry_points(labels, catalog.get_task_factory)

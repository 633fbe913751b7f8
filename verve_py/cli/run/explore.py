"""`verve run explore`: runs the explorer on a level, and shows its map beside its policy."""

import time
from pathlib import Path
from typing import Any

from rich.live import Live
from rich.text import Text

from verve_py import catalog, tabular
from verve_py.cli.display.console import create_console
from verve_py.cli.solve import load_map

_DISPLAY_SECONDS = 12
_FRAMES_PER_SECOND = 25
_GIF_FRAME_COUNT = 200


def create_level(level: str | None, seed: int) -> Any:
    """Return the `explore` task. `level` is a size, a text map, or None for the default size."""
    if level is None or level.isdecimal():
        return catalog.make("explore", level=seed, **({"size": int(level)} if level else {}))
    return catalog.make("explore", drawing="\n".join(map("".join, load_map(level).cells)))


def run_explorer(task: Any, *, seed: int, gif_path: Path | None, watch: bool) -> None:
    console, explorer = create_console(), tabular.Explorer(task.grid.cells.shape)
    row_count, column_count = explorer.shape
    free_count, wall_count = int(task.reachable.sum()), int(task.bordering_walls.sum())
    is_displayed = watch and console.is_interactive and 2 * column_count + 2 <= console.width
    view_height = min(row_count, console.height - 2)  # A taller level scrolls with the explorer.
    expected_steps = 2 * (free_count + wall_count)
    display_interval = max(expected_steps // (_DISPLAY_SECONDS * _FRAMES_PER_SECOND), 1)
    gif_interval, gif_states = max(expected_steps // _GIF_FRAME_COUNT, 1), []

    def render_map() -> str:
        return f"{'World':{column_count}}  Policy\n{explorer.text()}"

    step_count, summary_map, start_time = 0, None, time.perf_counter()
    with Live(Text(), console=console, transient=True, auto_refresh=False) as live:
        for step_count, state in enumerate(task.run_explorer(explorer, seed)):
            if step_count <= 1:  # Exclude the first step, which compiles.
                start_time = time.perf_counter()
            deadline = start_time + (step_count // display_interval + 1) / _FRAMES_PER_SECOND
            is_frame_due = is_displayed and step_count % display_interval == 0
            if is_frame_due and time.perf_counter() < deadline:
                heading, *lines = render_map().splitlines()
                top_row = min(max(state.position[0] - view_height // 2, 0), row_count - view_height)
                view = "\n".join([heading, *lines[top_row : top_row + view_height]])
                live.update(Text(view, no_wrap=True), refresh=True)
                time.sleep(max(deadline - time.perf_counter(), 0))
            if gif_path and step_count % gif_interval == 0:
                gif_states.append(state)
            # The final policy is empty, so the summary shows the map at 90% coverage.
            if summary_map is None and state.visited.sum() >= 0.9 * free_count:
                summary_map = f"After {step_count:,} steps:\n{render_map()}\n"

    visited_count = (explorer.cells == tabular.Cell.VISITED).sum()
    trap_count = (explorer.cells == tabular.Cell.TRAP).sum()
    steps_per_cell = step_count / (free_count + wall_count)
    console.print(f"{summary_map}\n+ unknown, * visited, O wall, X trap, @ the explorer")
    console.print(
        f"Finished after {step_count:,} steps, having visited {visited_count:,} of {free_count:,} "
        f"reachable cells. Traps found: {trap_count:,}.\n"
        f"That is {steps_per_cell:.2f} steps for each free cell or bordering wall."
    )
    if gif_path:
        from verve_py.cli.display.animation import write_gif

        write_gif(gif_path, task, [*gif_states, state])
        console.print(f"Animated the exploration in {gif_path}.")

"""Renders a task's states as a looping GIF."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from verve_py.atomic import replace_file
from verve_py.task import Task

_MIN_FRAME_MILLISECONDS = 20  # Browsers show a shorter frame for 100 ms.


def write_gif(path: Path, task: Task[Any], states: Sequence[Any]) -> None:
    first_image, other_images = task.picture(states[0]), map(task.picture, states[1:])
    duration = max(round(1000 * task.seconds_per_step), _MIN_FRAME_MILLISECONDS)
    buffer = io.BytesIO()
    first_image.save(
        buffer, "GIF", save_all=True, append_images=other_images, duration=duration, loop=0
    )
    replace_file(path, buffer.getvalue())

"""Colormaps and axis ticks."""

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.ticker import MaxNLocator


def create_action_colormap(action_count: int) -> ListedColormap:
    """Return a colormap with one colour per discrete action."""
    if action_count <= 12:
        colormap = matplotlib.colormaps["Set2" if action_count <= 8 else "Set3"]
        return ListedColormap(colormap(range(action_count)))
    return ListedColormap(matplotlib.colormaps["turbo"](np.linspace(0, 1, action_count)))


def create_tick_locator(*, integer: bool) -> MaxNLocator:
    """Return a locator of a few ticks at round numbers, which are integers if `integer`."""
    return MaxNLocator(6, integer=integer, steps=[1, 2, 5, 10])

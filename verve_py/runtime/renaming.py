"""Builds the migration for a state whose arrays were only renamed or added."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jax
import numpy as np

from verve_py.runtime.algorithm import Migration


def build_renaming_migration(
    init_state: Callable[[Any, jax.Array], Any],
    *,
    source_format: int,
    renamed: Mapping[str, str],
    added: Mapping[str, np.generic | np.ndarray],
) -> Migration:
    """`renamed` maps old array names to new ones. `added` gives each new array's value."""
    old_names = {new_name: old_name for old_name, new_name in renamed.items()}

    def describe_state(blueprint: Any) -> dict[str, Any]:
        template = jax.eval_shape(partial(init_state, blueprint), np.uint32(0))
        return {
            old_names.get(name, name): leaf
            for path, leaf in jax.tree.leaves_with_path(template)
            if (name := jax.tree_util.keystr(path, simple=True, separator=".")) not in added
        }

    def convert_state(blueprint: Any, arrays: dict[str, Any]) -> dict[str, Any]:
        converted = {renamed.get(name, name): array for name, array in arrays.items()}
        return converted | {name: np.array(value) for name, value in added.items()}

    return Migration(source_format, describe_state, convert_state)

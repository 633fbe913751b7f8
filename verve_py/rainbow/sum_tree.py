"""A sum tree, for sampling transitions in proportion to their priorities (Schaul et al. 2016).

It is wide and shallow, because an array operation costs the same for 2 children as for 40.
"""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

from verve_py.core import chance
from verve_py.core.chance import Key

FANOUT = 40

# The levels from the root down, each as (nodes of the level above, FANOUT). The last are leaves.
SumTree = tuple[jax.Array, ...]


def init_tree(capacity: int) -> SumTree:
    row_count = math.ceil(capacity / FANOUT)
    level = jnp.zeros((row_count, FANOUT), jnp.float32)
    return (level,) if row_count == 1 else (*init_tree(row_count), level)


def set_priorities(tree: SumTree, slots: jax.Array, priorities: jax.Array) -> SumTree:
    """Set the leaves at `slots`. Ancestors are recomputed, so rounding errors never accumulate."""
    levels = []
    for level in reversed(tree):
        slots, children = slots // FANOUT, slots % FANOUT
        levels.append(level.at[slots, children].set(priorities))
        priorities = levels[-1][slots].sum(axis=-1)
    return tuple(reversed(levels))


def get_priorities(tree: SumTree, slots: jax.Array) -> jax.Array:
    return tree[-1][slots // FANOUT, slots % FANOUT]


def get_total(tree: SumTree) -> jax.Array:
    return tree[0].sum()


def is_consistent(tree: SumTree) -> bool:
    """Whether each node of a tree of NumPy arrays is the sum of its children."""
    for parents, children in itertools.pairwise(tree):
        sums = np.pad(children.sum(axis=-1), (0, parents.size - len(children)))
        if not np.allclose(parents.ravel(), sums, rtol=1e-4, atol=0):
            return False
    return True


def sample_slots(tree: SumTree, key: Key, count: int) -> jax.Array:
    """Sample `count` slots with replacement. The tree's total must be above zero.

    Each level picks the child with the highest sum over an exponential sample. Unlike a search in
    cumulative sums, this cannot be rounded onto a leaf of priority zero.
    """
    exponentials = -jnp.log(chance.uniform(key, (len(tree), count, FANOUT)))
    slots = jnp.zeros(count, jnp.int32)
    for level, exponential in zip(tree, exponentials, strict=True):
        slots = slots * FANOUT + jnp.argmax(level[slots] / exponential, axis=-1).astype(jnp.int32)
    return slots

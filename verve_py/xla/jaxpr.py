"""Inspection of jaxprs, for the translator to C.

Relies on `jax.extend.core.Literal` and `subjaxprs`, which have no stability guarantee, and on a
closed jaxpr holding its open one in the attribute `jaxpr`.
"""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import Literal, subjaxprs


def is_literal(atom: Any) -> bool:
    """Return whether an equation's operand is a constant, held in `atom.val`, or a variable."""
    return isinstance(atom, Literal)


def get_open_jaxpr(jaxpr: Any) -> Any:
    """Return `jaxpr` without its constants. An open jaxpr is returned unchanged."""
    return getattr(jaxpr, "jaxpr", jaxpr)


def iterate_equations(jaxpr: Any) -> Iterator[Any]:
    """Yield the equations of `jaxpr` and of every jaxpr nested in it."""
    jaxpr = get_open_jaxpr(jaxpr)
    yield from jaxpr.eqns
    for inner in subjaxprs(jaxpr):
        yield from iterate_equations(inner)

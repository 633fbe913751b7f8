"""Compares a saved agent's observation and action spaces with a scene's."""

from verve_py.server.spaces import PolicySpec
from verve_py.spaces.specs import Discrete
from verve_py.spaces.tree import Space, iter_labelled_scalars
from verve_py.storage.record import AgentDescription


def describe_space_mismatch(saved: AgentDescription, policy: PolicySpec) -> str | None:
    """Return how the spaces of `saved` differ from those of `policy`, or None if they match."""
    for label, saved_space, scene_space in (
        ("sensors", saved.sensors, policy.observation_space),
        ("actions", saved.actions, policy.action_space),
    ):
        actual, expected = _list_entries(saved_space), _list_entries(scene_space)
        if actual != expected:
            return (
                f"Its {label} are {_format_entries(actual)}, "
                f"and the game's are {_format_entries(expected)}."
            )
    if saved.actions != policy.action_space:
        return "Its actions have names, ranges or types that the protocol does not support."
    return None


def _list_entries(space: Space) -> list[str]:
    """Describe each scalar of `space`. Continuous bounds are omitted, since they may change."""
    return [
        f"{name} (one of {scalar.spec.size})" if isinstance(scalar.spec, Discrete) else name
        for name, scalar in iter_labelled_scalars(space)
    ]


def _format_entries(entries: list[str]) -> str:
    return f"[{', '.join(entries if len(entries) <= 8 else [*entries[:4], '...', *entries[-3:]])}]"

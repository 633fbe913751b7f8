"""Fallbacks for the private interfaces of JAX and XLA, which any release may change or remove."""

import contextlib
import warnings
from collections.abc import Iterator

import jax

_has_warned = False


@contextlib.contextmanager
def warn_on_failure(feature: str) -> Iterator[None]:
    """Turn any exception but OSError into a warning, so the caller continues without `feature`."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # A changed interface may raise any type.
        warn_unavailable(feature, error)


def warn_unavailable(feature: str, error: Exception | None = None) -> None:
    """Warn that `feature` is unavailable. A process gets only the first such warning."""
    global _has_warned
    if _has_warned:
        return
    _has_warned = True
    cause = "" if error is None else f" Cause: {error!r:.200}"
    warnings.warn(
        f"With JAX {jax.__version__}, {feature} is unavailable. Verve falls back to plain jax.jit, "
        f"which gives the same behaviour but is slower.{cause}",
        RuntimeWarning,
        stacklevel=2,
    )

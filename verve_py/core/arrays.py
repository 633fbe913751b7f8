"""Array type aliases that document their shapes."""

from typing import Annotated

import jax

Scalar = Annotated[jax.Array, "()"]
PerSensor = Annotated[jax.Array, "(sensors,)"]
PerHead = Annotated[jax.Array, "(heads,)"]
PerAction = Annotated[jax.Array, "(actions,)"]  # The discrete actions of all heads, concatenated.

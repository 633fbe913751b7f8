"""Cart-pole: a uniform pole hinged on a cart that slides along a track."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from PIL import Image, ImageDraw

from verve_py.core import chance
from verve_py.core.arrays import PerHead, Scalar
from verve_py.core.chance import Key
from verve_py.spaces.specs import Continuous, Spec, parse_integer
from verve_py.task import Chart, Task, Tick, get_sample_values
from verve_tasks import rendering

_CART_MASS, _POLE_MASS, _POLE_LENGTH, _GRAVITY = 1.0, 0.1, 1.0, 9.81
_FORCES = (10.0, 0.0, -10.0)
_MAX_POSITION, _MAX_ANGLE = 2.4, math.radians(12)
_SENSOR_NAMES = ("position", "speed", "angle", "spin")  # In the field order of `CartPoleState`.
_SENSOR_LIMITS = (_MAX_POSITION, 2.4, _MAX_ANGLE, math.radians(100))
_DRAG = 0.15  # Per second: the default of OPAL, the original's physics engine.
_SUBSTEP_SECONDS, _SUBSTEP_COUNT = 0.01, 5


class CartPoleState(NamedTuple):
    position: Scalar
    velocity: Scalar
    angle: Scalar  # Radians from upright, towards positive positions.
    angular_velocity: Scalar


@dataclass(frozen=True)
class CartPole(Task[CartPoleState]):
    """Balance a pole on a cart for a minute."""

    seconds: int = 60

    actions = ("right", "coast", "left")
    episodes = 50
    seconds_per_step = _SUBSTEP_SECONDS * _SUBSTEP_COUNT

    def __post_init__(self) -> None:
        parse_integer("seconds", self.seconds, 1, 86_400)

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {
            name: Continuous(-limit, limit)
            for name, limit in zip(_SENSOR_NAMES, _SENSOR_LIMITS, strict=True)
        }

    @property
    def time_limit(self) -> int:
        return round(self.seconds / self.seconds_per_step)

    @property
    def optimum(self) -> float:
        return self.time_limit

    @property
    def goal(self) -> str:
        return f"balanced for {self.seconds} s"

    @property
    def chart(self) -> Chart:
        return Chart({name: get_sample_values(self.sensors[name]) for name in ("angle", "spin")})

    def reset(self, key: Key) -> tuple[CartPoleState, Tick]:
        fractions = 0.2 * (2 * chance.uniform(key, (4,)) - 1)
        return _make_time_step(CartPoleState(*(fractions * jnp.array(_SENSOR_LIMITS, jnp.float32))))

    def step(self, key: Key, state: CartPoleState, action: PerHead) -> tuple[CartPoleState, Tick]:
        force = jnp.array(_FORCES, jnp.float32)[action[0].astype(jnp.int32)]
        return _make_time_step(
            jax.lax.fori_loop(
                0, _SUBSTEP_COUNT, lambda _, carry: _integrate_substep(carry, force), state
            )
        )

    def succeeded(self, rewards: npt.NDArray[np.float32], terminated: bool) -> bool:
        return len(rewards) == self.time_limit and not terminated

    def text(self, state: CartPoleState) -> str:
        return rendering.convert_to_braille(self.picture(state), line_count=10)

    def picture(self, state: CartPoleState) -> Image.Image:
        image, pixels_per_metre = Image.new("RGB", (1200, 360), rendering.BACKGROUND_COLOR), 200
        draw, x = ImageDraw.Draw(image), 600 + pixels_per_metre * float(state.position)
        draw.line(
            (
                600 - pixels_per_metre * _MAX_POSITION,
                320,
                600 + pixels_per_metre * _MAX_POSITION,
                320,
            ),
            rendering.FOREGROUND_COLOR,
            10,
        )
        draw.rounded_rectangle(
            (x - pixels_per_metre / 2, 276, x + pixels_per_metre / 2, 306),
            8,
            rendering.FOREGROUND_COLOR,
        )
        tip = (
            x + pixels_per_metre * math.sin(state.angle),
            276 - pixels_per_metre * math.cos(state.angle),
        )
        draw.line(((x, 276), tip), rendering.AGENT_COLOR, 20)
        draw.circle(tip, 10, rendering.AGENT_COLOR)
        return image.reduce(2)


def _has_failed(state: CartPoleState) -> Scalar:
    return (jnp.abs(state.position) >= _MAX_POSITION) | (jnp.abs(state.angle) > _MAX_ANGLE)


def _integrate_substep(state: CartPoleState, force: Scalar) -> CartPoleState:
    """Apply one semi-implicit Euler step. A failed state is frozen, so that `step` detects it.

    With h half the pole's length, Lagrange's equations without drag are
        (M + m) x'' + m h cos(a) a'' = force + m h a'^2 sin(a)
        cos(a) x'' + (4 / 3) h a''   = g sin(a)
    """
    half_length, total_mass = _POLE_LENGTH / 2, _CART_MASS + _POLE_MASS
    sin, cos = jnp.sin(state.angle), jnp.cos(state.angle)
    effective_force = force + _POLE_MASS * half_length * state.angular_velocity**2 * sin
    determinant = half_length * (4 / 3 * total_mass - _POLE_MASS * cos**2)
    cart_acceleration = (
        half_length * (4 / 3 * effective_force - _POLE_MASS * cos * _GRAVITY * sin) / determinant
    )
    pole_acceleration = (total_mass * _GRAVITY * sin - cos * effective_force) / determinant
    dt = _SUBSTEP_SECONDS * (~_has_failed(state)).astype(jnp.float32)
    velocity = state.velocity + dt * (cart_acceleration - _DRAG * state.velocity)
    angular_velocity = state.angular_velocity + dt * (
        pole_acceleration - _DRAG * state.angular_velocity
    )
    return CartPoleState(
        state.position + dt * velocity,
        velocity,
        state.angle + dt * angular_velocity,
        angular_velocity,
    )


def _make_time_step(state: CartPoleState) -> tuple[CartPoleState, Tick]:
    limits, has_failed = jnp.array(_SENSOR_LIMITS, jnp.float32), _has_failed(state)
    reward = jnp.where(has_failed, -1, 1).astype(jnp.float32)
    return state, Tick(jnp.clip(jnp.stack(state), -limits, limits), reward, has_failed)

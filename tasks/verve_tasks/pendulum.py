"""Pendulum swing-up: a uniform rod on a hinge, with a torque too low to lift it directly."""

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
from verve_py.spaces.specs import Continuous, Spec
from verve_py.task import Task, Tick
from verve_tasks import rendering

_MASS, _LENGTH, _GRAVITY = 1.0, 1.0, 9.81
_INERTIA = _MASS * _LENGTH**2 / 3
_TORQUES = (2.0, 0.0, -2.0)
_MAX_VELOCITY = math.radians(500)  # Bounds the sensor and the initial state, not the dynamics.
_UPRIGHT_ANGLE = math.radians(45)
_DRAG = 0.15  # Per second: the default of OPAL, the original's physics engine.
_SUBSTEP_SECONDS, _SUBSTEP_COUNT = 0.01, 10


class PendulumState(NamedTuple):
    angle: Scalar  # Radians clockwise from upright.
    velocity: Scalar  # Radians per second.
    torque: Scalar  # The last applied torque, for rendering.


@dataclass(frozen=True)
class Pendulum(Task[PendulumState]):
    """Swing up an underactuated pendulum and balance it."""

    actions = ("clockwise", "coast", "anticlockwise")
    time_limit = 200
    episodes = 30
    seconds_per_step = _SUBSTEP_SECONDS * _SUBSTEP_COUNT
    goal = "swung up and stayed up"

    @property
    def sensors(self) -> Mapping[str, Spec]:
        return {
            "angle": Continuous(-math.pi, math.pi, circular=True),
            "speed": Continuous(-_MAX_VELOCITY, _MAX_VELOCITY),
        }

    def reset(self, key: Key) -> tuple[PendulumState, Tick]:
        angle, velocity = 2 * chance.uniform(key, (2,)) - 1
        return _make_time_step(
            PendulumState(angle * math.pi, velocity * _MAX_VELOCITY, jnp.float32(0))
        )

    def step(self, key: Key, state: PendulumState, action: PerHead) -> tuple[PendulumState, Tick]:
        torque = jnp.array(_TORQUES, jnp.float32)[action[0].astype(jnp.int32)]
        state = jax.lax.fori_loop(
            0, _SUBSTEP_COUNT, _integrate_substep, state._replace(torque=torque)
        )
        return _make_time_step(state._replace(angle=(state.angle + math.pi) % math.tau - math.pi))

    def succeeded(self, rewards: npt.NDArray[np.float32], terminated: bool) -> bool:
        """Return whether the rod was upright throughout the second half of the episode."""
        return len(rewards) == self.time_limit and bool(rewards[self.time_limit // 2 :].min() > 0)

    def text(self, state: PendulumState) -> str:
        return rendering.convert_to_braille(self.picture(state), line_count=15)

    def picture(self, state: PendulumState) -> Image.Image:
        image = Image.new("RGB", (720, 720), rendering.BACKGROUND_COLOR)
        draw, hinge, rod_pixels = ImageDraw.Draw(image), (360, 360), 320
        draw.pieslice((20, 20, 700, 700), -135, -45, rendering.HIGHLIGHT_COLOR)
        tip = (360 + rod_pixels * math.sin(state.angle), 360 - rod_pixels * math.cos(state.angle))
        draw.line((hinge, tip), rendering.AGENT_COLOR, 32)
        draw.circle(tip, 16, rendering.AGENT_COLOR)
        draw.circle(hinge, 24, rendering.FOREGROUND_COLOR)
        if state.torque:  # An arrow over the hinge shows the torque's direction.
            direction = math.copysign(1, state.torque)
            draw.arc((290, 290, 430, 430), -140, -40, rendering.ACCENT_COLOR, 10)
            arrowhead = [
                (360 + direction * x, 360 + y) for x, y in ((66, -22), (34, -33), (62, -56))
            ]
            draw.polygon(arrowhead, rendering.ACCENT_COLOR)
        return image.reduce(2)


def _integrate_substep(_: int, state: PendulumState) -> PendulumState:
    """Apply one semi-implicit Euler step of I a'' = m g (l / 2) sin(a) + torque - drag I a'."""
    gravity_torque = _MASS * _GRAVITY * _LENGTH / 2 * jnp.sin(state.angle)
    velocity = state.velocity + _SUBSTEP_SECONDS * (
        (gravity_torque + state.torque) / _INERTIA - _DRAG * state.velocity
    )
    return state._replace(angle=state.angle + _SUBSTEP_SECONDS * velocity, velocity=velocity)


def _make_time_step(state: PendulumState) -> tuple[PendulumState, Tick]:
    observation = jnp.stack([state.angle, jnp.clip(state.velocity, -_MAX_VELOCITY, _MAX_VELOCITY)])
    reward = jnp.where(jnp.abs(state.angle) < _UPRIGHT_ANGLE, 1, -1).astype(jnp.float32)
    return state, Tick(observation, reward, terminated=jnp.bool_(False))

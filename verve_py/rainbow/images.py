"""Finds the images among the sensors, and converts each to the bytes in the replay buffer."""

import math
from dataclasses import dataclass
from typing import Annotated, Self

import jax
import jax.numpy as jnp

from verve_py.core.arrays import PerSensor
from verve_py.spaces.frame import Layout
from verve_py.spaces.specs import Discrete
from verve_py.xla.barrier import prevent_fusion

ImageBytes = Annotated[jax.Array, "uint8 (byte_count,)"]

MIN_SIDE = 5  # An array with a shorter side is treated as a vector.
_MAX_REGIONS = 4  # Along a side. This bounds the network's cost for any image size.


@dataclass(frozen=True)
class ImagePreprocessor:
    """One image: consecutive sensors with one range, from index `start`, in the game's `shape`.

    A *patch* is the receptive field of the first convolution, and a *region* that of the second.
    """

    start: int
    shape: tuple[int, ...]
    low: float
    high: float
    resolution: int

    @classmethod
    def find_images(cls, layout: Layout, resolution: int) -> tuple[Self, ...]:
        images = []
        for start, shape in layout.arrays:
            spec = layout.sensors[start]
            low, high = (0, spec.size - 1) if isinstance(spec, Discrete) else (spec.low, spec.high)
            if low is None or high is None or low == high:
                continue
            image = cls(start, shape, low, high, resolution)
            has_one_range = layout.sensors[start : image.stop].count(spec) == math.prod(shape)
            if has_one_range and min(image._input_sides) >= MIN_SIDE:
                images.append(image)
        return tuple(images)

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape)

    @property
    def _spatial_axes(self) -> tuple[int, int]:
        """The axes of the height and the width. All the others are channels."""
        if len(self.shape) == 2:
            return 0, 1
        first, middle, last = self.shape[-3:]
        # Channels come last, unless the first axis is too short for a side or a square follows it.
        channels_first = first < MIN_SIDE or first != middle == last
        return (-2, -1) if channels_first and last >= MIN_SIDE else (-3, -2)

    @property
    def _input_sides(self) -> list[int]:
        return [self.shape[axis] for axis in self._spatial_axes]

    @property
    def _downsampling_factor(self) -> int:
        return math.ceil(max(self._input_sides) / self.resolution)

    @property
    def channel_count(self) -> int:
        return math.prod(self.shape) // math.prod(self._input_sides)

    @property
    def _stride(self) -> int:
        """The side of a region, in downsampled pixels. It is divisible by 2 or by 3."""
        min_stride = math.ceil(max(self._input_sides) / self._downsampling_factor / _MAX_REGIONS)
        if min_stride <= 3:
            return 2
        return min_stride + 1 if min_stride % 2 and min_stride % 3 else min_stride

    @property
    def is_grid(self) -> bool:
        """Whether the image is so small that each pixel is likely to be a cell of a board."""
        return self._stride == 2

    @property
    def region_side(self) -> int:
        """In patches."""
        return 2 if self._stride % 3 else 3

    @property
    def patch_side(self) -> int:
        """In pixels."""
        return self._stride // self.region_side

    @property
    def output_sides(self) -> tuple[int, ...]:
        """The height and width after downsampling, padded to whole regions."""
        input_stride = self._downsampling_factor * self._stride
        min_regions = 2 if self.is_grid else 1  # A grid's kernel spans two regions.
        return tuple(
            self._stride * max(math.ceil(side / input_stride), min_regions)
            for side in self._input_sides
        )

    @property
    def byte_count(self) -> int:
        return math.prod(self.output_sides) * self.channel_count

    def extract_bytes(self, observation: PerSensor) -> ImageBytes:
        """Downsample by average pooling, and make each region's and patch's pixels contiguous."""
        (rows, columns), factor = self.output_sides, self._downsampling_factor
        image = observation[self.start : self.stop].reshape(self.shape)
        image = jnp.moveaxis(image, self._spatial_axes, (0, 1))
        height, width = image.shape[:2]
        image = jnp.clip((image - self.low) * (255 / (self.high - self.low)), 0, 255)
        padding = (0, rows * factor - height), (0, columns * factor - width), (0, 0)
        image = jnp.pad(image.reshape(height, width, -1), padding)
        image = sum((image[offset::factor] for offset in range(1, factor)), image[::factor])
        image = sum((image[:, offset::factor] for offset in range(1, factor)), image[:, ::factor])
        image = prevent_fusion((image / factor**2 + 0.5).astype(jnp.uint8))
        region = self.region_side, self.patch_side
        image = image.reshape(rows // self._stride, *region, columns // self._stride, *region, -1)
        return prevent_fusion(image.transpose(0, 3, 1, 4, 2, 5, 6)).ravel()

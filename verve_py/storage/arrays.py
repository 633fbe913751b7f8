"""Encodes arrays as text: chunks of little-endian bytes, each compressed and base64-encoded."""

import base64
import math
import zlib
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import numpy.typing as npt

CHUNK_BYTES = 2**22  # Its text stays below the 10 MB that XML parsers allow by default.


@dataclass(frozen=True)
class StoredArray:
    """An array in a file. A scalar has its plain `value` in place of `chunks`."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[str, ...] = ()
    value: str | None = None

    @classmethod
    def from_array(cls, name: str, array: npt.NDArray[Any]) -> Self:
        if array.ndim == 0:
            # A float32's float64 repr round-trips exactly; its shortest float32 repr may not.
            value = int(array) if array.dtype.kind == "b" else array.item()
            return cls(name, (), array.dtype, value=str(value))
        raw_bytes = (
            np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8)
        )
        slices = (
            raw_bytes[start : start + CHUNK_BYTES]
            for start in range(0, len(raw_bytes), CHUNK_BYTES)
        )
        chunks = tuple(_compress_chunk(data, is_image=array.dtype == np.uint8) for data in slices)
        return cls(name, array.shape, array.dtype, chunks)

    @property
    def nbytes(self) -> int:
        """The uncompressed size."""
        return math.prod(self.shape) * self.dtype.itemsize

    def read(self) -> npt.NDArray[Any]:
        """Decode the array. Never decompresses more data than `shape` requires."""
        try:
            return (
                self._decompress_chunks() if self.value is None else self._parse_scalar(self.value)
            )
        except ValueError as error:
            raise ValueError(f"State {self.name!r} is damaged: {error}.") from None

    def _parse_scalar(self, text: str) -> npt.NDArray[Any]:
        parse: Any = {"f": float, "b": ["0", "1"].index}.get(self.dtype.kind, int)
        try:
            with np.errstate(over="raise"):
                return np.array(parse(text.strip()), self.dtype)
        except (ValueError, ArithmeticError):
            expected = "0 or 1" if self.dtype.kind == "b" else f"a number of type {self.dtype}"
            raise ValueError(f"its value must be {expected}, got {text!r:.60}") from None

    def _decompress_chunks(self) -> npt.NDArray[Any]:
        raw_bytes = bytearray()
        for chunk in self.chunks:
            decompressor = zlib.decompressobj()
            try:
                raw_bytes += decompressor.decompress(
                    base64.b64decode(chunk), self.nbytes - len(raw_bytes) + 1
                )
            except (ValueError, zlib.error):
                raise ValueError("its data cannot be decoded, or fails its checksum") from None
            if len(raw_bytes) > self.nbytes:
                raise ValueError("its data is longer than its shape")
            if not decompressor.eof:
                raise ValueError("its data is truncated")
        if len(raw_bytes) < self.nbytes:
            raise ValueError("its data is shorter than its shape")
        array = np.frombuffer(raw_bytes, self.dtype.newbyteorder("<")).reshape(self.shape)
        return array.astype(self.dtype, copy=False)


def _compress_chunk(raw_bytes: npt.NDArray[np.uint8], *, is_image: bool) -> str:
    # Image data is highly repetitive. In learned weights only runs of zeros compress well; without
    # those, compression is slow and saves only about 10%.
    if is_image:
        compressor = zlib.compressobj(zlib.Z_BEST_SPEED)
    elif np.count_nonzero(raw_bytes) < 0.9 * len(raw_bytes):
        compressor = zlib.compressobj(zlib.Z_BEST_SPEED, strategy=zlib.Z_RLE)
    else:
        compressor = zlib.compressobj(zlib.Z_NO_COMPRESSION)
    return base64.b64encode(compressor.compress(raw_bytes.data) + compressor.flush()).decode()

"""The frame of every stored value: four letters, a format version, a CRC-32, then MessagePack."""

import struct
from typing import Annotated, Any, NamedTuple, TypeVar
from zlib import crc32

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from stream.batch import Arrays
from stream.errors import BadMessage, CarouselError

_HEADER = struct.Struct("<4sHI")

T = TypeVar("T")


class NewerFormat(CarouselError):
    """Sound data that only a later release can read, and which must not be skipped as corrupt."""


class Format(NamedTuple):
    """One kind of stored value. Each has a version of its own, and reads all older ones."""

    magic: bytes
    version: int
    name: str  # for errors

    def seal(self, value: object) -> bytes:
        payload = msgspec.msgpack.encode(value)
        return _HEADER.pack(self.magic, self.version, _checksum(self.version, payload)) + payload

    def unseal(self, data: bytes, kind: type[T]) -> T:
        """Return the value in a frame, or raise `BadMessage` or `NewerFormat`."""
        if len(data) < _HEADER.size or not data.startswith(self.magic):
            raise corrupt(self.name, "it does not start as one")
        _, version, checksum = _HEADER.unpack_from(data)
        payload = memoryview(data)[_HEADER.size :]
        if checksum != _checksum(version, payload):
            raise corrupt(self.name, "its checksum does not match")
        if version > self.version:
            raise NewerFormat(
                f"This {self.name} has format {version}, and this release reads up to format "
                f"{self.version}. Upgrade carousel-stream."
            )
        try:
            return msgspec.msgpack.decode(payload, type=kind)
        except (ValueError, RecursionError) as error:
            raise corrupt(self.name, str(error)) from None


def version_of(data: bytes) -> int:
    """Return the format version of a frame that has been unsealed."""
    return int(_HEADER.unpack_from(data)[1])


def corrupt(name: str, why: str) -> BadMessage:
    return BadMessage("corrupt", f"not a whole {name}: {why}")


def _checksum(version: int, payload: bytes | memoryview) -> int:
    return crc32(payload, version)  # seeded, so that a damaged version is not taken for a newer one


class Array(Struct, array_like=True):
    """A numpy array as it is encoded."""

    dtype: Annotated[str, Meta(pattern=r"^[<|][biuf][1248]$")]
    shape: list[Annotated[int, Meta(ge=0)]]
    data: memoryview

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Array":
        values = np.asarray(values)
        flat = values.astype(values.dtype.newbyteorder("<"), copy=False).ravel()
        return cls(flat.dtype.str, list(values.shape), flat.view(np.uint8).data)

    def values(self) -> NDArray[Any]:
        try:
            return np.frombuffer(self.data, self.dtype).reshape(self.shape).copy()
        except (ValueError, TypeError) as error:
            raise corrupt("array", str(error)) from None


def pack_arrays(arrays: Arrays) -> dict[str, Array]:
    return {name: Array.of(values) for name, values in arrays.items()}


def unpack_arrays(packed: dict[str, Array]) -> Arrays:
    return {name: array.values() for name, array in packed.items()}

"""A large value as records on one compacted partition.

Versions take turns in two sets of keys. Compaction then bounds the topic, and a version that is
torn while being written never overwrites the last whole one.
"""

from collections.abc import Callable, Iterator
from typing import Generic, Literal, TypeVar

from msgspec import Struct, field

from stream import limits
from stream.wire.frame import Format, NewerFormat

# Raise this one only as a last resort: an older updater numbers its snapshots by reading chunks.
CHUNK_FORMAT = Format(b"CSch", 1, "snapshot")

KeySet = Literal[0, 1]
T = TypeVar("T")


class _Chunk(Struct):
    """One record's part of a value."""

    key_set: KeySet = field(name="slot")
    version: int
    index: int
    count: int
    data: memoryview


def split(whole: bytes, version: int, key_set: KeySet) -> Iterator[tuple[bytes, bytes]]:
    """Yield the key and value of each chunk."""
    starts = range(0, len(whole), limits.RECORD_BYTES)
    for index, start in enumerate(starts):
        part = memoryview(whole)[start : start + limits.RECORD_BYTES]
        chunk = _Chunk(key_set, version, index, len(starts), part)
        yield f"{key_set}/{index}".encode(), CHUNK_FORMAT.seal(chunk)


class Assembler(Generic[T]):
    """Puts values together from a topic's records, and keeps the newest whole one."""

    def __init__(self, decode: Callable[[bytes], T]) -> None:
        self.newest: T | None = None
        self.free_key_set: KeySet = 0  # the one that does not hold `newest`
        self.highest_version = 0  # torn ones included
        self.too_new: NewerFormat | None = None  # why one later than `newest` cannot be read
        self._decode, self._version = decode, -1
        self._run: list[_Chunk] = []

    def add(self, record: bytes) -> None:
        """Take the topic's next record, or raise `BadMessage` or `NewerFormat`."""
        try:
            self._add(record)
        except NewerFormat as error:
            self.too_new = NewerFormat(str(error))
            raise

    def _add(self, record: bytes) -> None:
        chunk = CHUNK_FORMAT.unseal(record, _Chunk)
        self.highest_version = max(self.highest_version, chunk.version)
        if chunk.index == 0:
            self._run = []
        if chunk.index != len(self._run) or (self._run and chunk.version != self._run[0].version):
            return  # what compaction has left of an older version
        self._run.append(chunk)
        if len(self._run) == chunk.count:
            whole, self._run = b"".join(part.data for part in self._run), []
            if chunk.version > self._version:
                self.newest, self._version, self.too_new = self._decode(whole), chunk.version, None
                self.free_key_set = 0 if chunk.key_set else 1

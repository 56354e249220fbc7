"""The joiner's only durable state: its committed offsets, and the marks stored beside them."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from stream.core.join.windows import Marks
from stream.kafka.transport import Commit, OffsetsLost, Partition, Reader, Topic
from stream.services.resync import changed, go_on_or_stop
from stream.wire.frame import NewerFormat

FORMAT = 1  # of the commit metadata


class _Versioned(Struct):
    """The part of commit metadata that every format has."""

    format: int


class _Bookmark(_Versioned):
    """The metadata of a commit."""

    topics: dict[str, Topic]  # by input
    marks: Marks


class Offsets(NamedTuple):
    """The committed, first and end offsets of some partitions."""

    committed: Mapping[Partition, Commit]
    beginnings: Mapping[Partition, int]
    ends: Mapping[Partition, int]

    @classmethod
    def fetch(cls, reader: Reader, partitions: Collection[Partition]) -> Self:
        return cls(
            reader.committed(partitions), reader.beginnings(partitions), reader.ends(partitions)
        )


class Resume(NamedTuple):
    """Where one partition number's inputs are read from."""

    starts: dict[str, int]
    marks: Marks
    clicks_lost: bool  # some before the start are gone, though their impressions may not be


def commits(
    inputs: Mapping[str, Partition], topics: dict[str, Topic], needed: dict[str, int], marks: Marks
) -> dict[Partition, Commit]:
    # On every input, because deleting a topic deletes its commits.
    metadata = msgspec.json.encode(_Bookmark(FORMAT, topics, marks)).decode()
    return {partition: Commit(needed[role], metadata) for role, partition in inputs.items()}


def resume(
    inputs: Mapping[str, Partition],
    topics: Mapping[str, Topic],
    found: Offsets,
    resync: bool,
    horizon_now: float,
) -> Resume:
    """Where to go on with one partition number. What is amiss stops it, unless `resync` is set.

    `horizon_now` is the horizon that leaves every impression up to now unlearned.
    """
    bookmark = _read([found.committed[p] for p in inputs.values() if p in found.committed])
    marks = bookmark.marks if bookmark else Marks()
    starts, lost = {}, set()
    for role, partition in inputs.items():
        beginning, end = found.beginnings[partition], found.ends[partition]
        start = found.committed.get(partition, Commit(beginning)).offset
        before, now = bookmark.topics[role] if bookmark else topics[role], topics[role]
        # Impressions that were closed are read again only to know their repeats.
        needed = max(start, marks.closed + 1) if role == "impressions" else start
        remade = before.id != now.id or max(start, marks.read.get(role, 0)) > end
        if before != now:
            go_on_or_stop(changed(partition.topic, before, now), resync)
        elif remade or beginning > needed:
            go_on_or_stop(OffsetsLost(partition), resync)
        if before.partitions != now.partitions:
            marks.horizon = max(marks.horizon, horizon_now)
        if remade:
            start, marks.read[role], marks.backlog[role] = beginning, 0, 0
            marks.closed = -1 if role == "impressions" else marks.closed
        if remade or beginning > needed or (not bookmark and 0 < start < end):
            lost.add(role)
        starts[role] = max(start, beginning)
    return Resume(starts, marks, "clicks" in lost)


def _read(commits: list[Commit]) -> _Bookmark | None:
    """None where an operator has reset any of the offsets, as the marks then no longer fit them."""
    if not commits or not all(commit.metadata for commit in commits):
        return None
    with suppress(msgspec.DecodeError):
        if (version := msgspec.json.decode(commits[0].metadata, type=_Versioned).format) > FORMAT:
            raise NewerFormat(
                f"The joiner's offsets have format {version}, and this release reads up to format "
                f"{FORMAT}. Upgrade carousel-stream."
            )
        return msgspec.json.decode(commits[0].metadata, type=_Bookmark)
    return None

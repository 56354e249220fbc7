"""Takes a partition over: fences its last owner, reads its changelog, and finds where to go on."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import inf, nextafter
from uuid import uuid4

import msgspec

from stream.core.deletions import Deletions
from stream.errors import BadMessage, CarouselError
from stream.kafka.transport import Commit, OffsetsLost, Partition, Reader, Record, Topic
from stream.services.joiner import changelog
from stream.services.joiner.changelog import JoinProgress, Span
from stream.services.joiner.index import Index
from stream.services.joiner.upgrade import FirstMetadata, Inheritance
from stream.services.loop import Context
from stream.services.resync import changed, go_on_or_stop
from stream.wire.frame import NewerFormat

APPS_INPUTS = ("impressions", "clicks", "responses")
INPUTS = (*APPS_INPUTS, "forwarded")

_CLOCK_SKEW_S = 3600  # allowed for between a joiner and the timestamps of its records


class _Metadata(FirstMetadata):
    """The metadata of a commit."""

    expired_until: float | None = None  # the changelog need not be read from before then


def commit_metadata(progress: JoinProgress) -> str:
    return msgspec.json.encode({"expired_until": max(progress.expired_until, 0)}).decode()


class Recovery:
    """One partition number, from its assignment until its changelog has been read."""

    def __init__(self, context: Context, reader: Reader, number: int, deletions: Deletions) -> None:
        names = context.settings.topics
        self.number, self.deletions = number, deletions
        self.partitions = {
            role: Partition(names.name(role), number)
            for role in (*INPUTS, "observations", "join_state")
        }
        # From here on no earlier owner can write, so the changelog's end is final.
        self.transactor = context.broker.transactor(f"{names.group('joiner')}.{number}")
        self._context, self._reader = context, reader
        self._commits = reader.committed([self.partitions[role] for role in INPUTS])
        self._metadata = _read_metadata(list(self._commits.values()))
        self._expired_until = (self._metadata and self._metadata.expired_until) or 0
        self.changelog = log = self.partitions["join_state"]
        self._end = reader.ends([log])[log]
        if self._expired_until:
            self.position = reader.offsets_at([log], self._expired_until - _CLOCK_SKEW_S)[log]
        else:
            self.position = reader.beginnings([log])[log]
        self.index = Index(context.settings.join.horizon_s, deletions.hashes)
        self._start, self._earliest = self.position, inf  # the first offset and time read
        self._progress: JoinProgress | None = None
        self._damage: CarouselError | None = None

    @property
    def done(self) -> bool:
        return self.position >= self._end

    def read(self, records: Sequence[Record]) -> None:
        for record in records:
            self.position = record.offset + 1
            try:
                change = changelog.decode(record.value or b"")
            except BadMessage as error:
                self._damage = CarouselError(
                    f"{record.topic}[{record.partition}] at {record.offset} is {error}. Start "
                    "once with --resync to go on without it."
                )
                continue
            self._progress = change.progress or self._progress
            self._earliest = min(self._earliest, change.time)
            if change.time >= self._expired_until:
                self.index.put(change.entries, change.time)

    def finish(self, topics: Mapping[str, Topic], resync: bool) -> JoinProgress:
        """Return the progress to go on from. What is amiss stops it, unless `resync` is set."""
        if self._damage:
            go_on_or_stop(self._damage, resync)
        partitions = [self.partitions[role] for role in (*INPUTS, "observations")]
        beginnings, ends = self._reader.beginnings(partitions), self._reader.ends(partitions)
        progress = self._progress or self._first_progress(beginnings, ends, resync)
        self._check_whole(progress, resync)
        for role, start in progress.settled.items():
            partition, now = self.partitions[role], topics[role]
            before, beginning = progress.topics.get(role, now), beginnings[partition]
            remade = now.was_remade_since(before) or start > ends[partition]
            if now.differs_from(before):
                go_on_or_stop(changed(partition.topic, before, now), resync)
            elif remade or beginning > start:
                go_on_or_stop(OffsetsLost(partition), resync)
            if remade or before.partitions != now.partitions:  # each event's home may have moved
                progress.read.pop(role, None)
            progress.clicks_lost |= role == "clicks" and (remade or beginning > start)
            progress.settled[role] = beginning if remade else max(start, beginning)
        progress.topics = {role: topics[role] for role in progress.settled}
        # Those that had expired have been reported.
        while self.index.expire(nextafter(progress.expired_until, inf))[1] is not None:
            pass
        return progress

    def close(self) -> None:
        self.transactor.close()
        self.index.close()

    def _check_whole(self, progress: JoinProgress, resync: bool) -> None:
        """Notice that retention has taken entries which had not expired, as a size limit does."""
        oldest, join = progress.oldest, self._context.settings.join
        if self._start and oldest is not None and self._expired_until <= oldest < self._earliest:
            problem = CarouselError(
                f"Retention has deleted part of the joiner's state from {self.changelog.topic}, so "
                "a late click might not find its carousel. Set the topic's retention.bytes to -1 "
                "and its retention.ms above join.horizon. Then start once with --resync."
            )
            go_on_or_stop(problem, resync)
            # Or an impression that is sent again would be learned twice.
            start = oldest - join.wait_s - join.horizon_s
            progress.gap = progress.gap.widened(start, nextafter(self._earliest, inf))

    def _first_progress(
        self, beginnings: Mapping[Partition, int], ends: Mapping[Partition, int], resync: bool
    ) -> JoinProgress:
        """Start with no changelog, at the committed offsets, which may be the first release's."""
        metadata = self._metadata
        if metadata and metadata.expired_until is not None:
            problem = CarouselError(
                f"{self.changelog.topic} has lost the joiner's state, so a late click would not "
                "find its carousel. Start once with --resync to go on without it."
            )
            go_on_or_stop(problem, resync)
        starts = {
            role: self._commits.get(partition, Commit(beginnings[partition])).offset
            for role, partition in self.partitions.items()
            if role != "join_state"
        }
        progress = JoinProgress(uuid4().hex, {}, starts)
        if metadata and metadata.format:
            marks, window = metadata.marks, self._context.settings.join.window
            progress.topics = metadata.topics
            starts["impressions"] = max(starts["impressions"], marks.closed + 1)
            progress.gap = Span(-inf, marks.horizon + window)
        elif not metadata:
            clicks = self.partitions["clicks"]
            progress.clicks_lost = 0 < starts["clicks"] < ends[clicks]
        progress.inheritance = Inheritance(starts["impressions"])
        return progress


def _read_metadata(commits: list[Commit]) -> _Metadata | None:
    """Return None where an operator has reset any offset, as the metadata then does not fit."""
    metadata = [commit.metadata for commit in commits]
    if metadata and all(metadata):
        with suppress(msgspec.DecodeError):
            found = msgspec.json.decode(metadata[0], type=_Metadata)
            if found.format > 1:
                raise NewerFormat(
                    f"The joiner's offsets have format {found.format}, and this release reads up "
                    "to format 1. Upgrade carousel-stream."
                )
            return found
    return None

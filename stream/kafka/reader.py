"""Consuming, with explicit offsets and with rebalances taken between batches."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from threading import Thread
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    OFFSET_END,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from stream.errors import CarouselError
from stream.kafka.properties import FOLLOW_LEADERS, create, log
from stream.kafka.transport import Commit, Member, OffsetsLost, Partition, Record, Unreachable

# Kafka takes up to 13 s to replace a coordinator that died. A member whose session ends meanwhile
# joins again under a new id, and its whole group then waits out another session for the old id.
SESSION_MS = 20_000
_BATCH = 1024
_TIMEOUT_S = 5
_PROPERTIES = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "group.protocol": "classic",  # the newer one has no `range`, and is to become the default
    "partition.assignment.strategy": "range",  # the only one that keeps topics co-partitioned
    "session.timeout.ms": SESSION_MS,
    "heartbeat.interval.ms": 1000,
    "fetch.wait.max.ms": 50,  # a request for end offsets queues behind the fetch
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 16 * 1024,
}
_FOLLOWER = {"fetch.wait.max.ms": 250}  # a record still ends the wait at once
_REFUSALS = {KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED}


class KafkaReader:
    """A `Reader` on a librdkafka consumer."""

    def __init__(
        self, properties: Mapping[str, str], group: str, strict: bool, follower: bool
    ) -> None:
        ours = {
            **_PROPERTIES,
            **({} if strict else FOLLOW_LEADERS),  # no answer waits on a strict reader
            **(_FOLLOWER if follower else {}),
            "group.id": group,
            "auto.offset.reset": "error" if strict else "earliest",
        }
        # Whatever the settings say, the joiner's aborted records must stay unread.
        committed = {"isolation.level": "read_committed"} if strict else {}
        self._consumer = create(Consumer, ours, {**properties, **committed})
        self._member: Member | None = None
        self._revoked = False
        self._offered: list[Partition] | None = None
        # Kept here, as librdkafka's own can outlive their assignment by a moment.
        self._positions: dict[tuple[str, int], int] = {}
        self._paused: set[Partition] = set()

    def subscribe(self, topics: Sequence[str], member: Member, leaving: Callable[[], None]) -> None:
        # These run inside `poll`, where records of the old assignment may be in hand already. So
        # they only take note, and the member is told once those records have been thrown away.
        def on_assign(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            self._offered = [Partition(p.topic, p.partition) for p in partitions]
            consumer.assign([])

        def on_lost(*_: object) -> None:
            self._revoked, self._offered, self._positions = True, None, {}

        def on_revoke(*_: object) -> None:
            if self._member and not self._revoked:
                leaving()
            on_lost()

        self._member = member
        self._consumer.subscribe([*topics], on_assign, on_revoke, on_lost)

    def assign(self, starts: Mapping[Partition, int]) -> None:
        self._consumer.assign([TopicPartition(*p, offset) for p, offset in starts.items()])
        self._consumer.resume(_listed(starts))  # a pause outlives its assignment
        self._positions, self._paused = dict(starts.items()), set()

    def poll(self, timeout: float) -> list[Record]:
        first = self._consumer.poll(timeout)  # `consume` would wait out all of the timeout
        messages = [first, *self._consumer.consume(_BATCH - 1, 0)] if first is not None else []
        if self._member and (self._revoked or self._offered is not None):
            self._rebalance(self._member)
            return []
        records = []
        for message in messages:
            if error := message.error():
                self._handle(message, error)
            else:
                records.append(record := _record(message))
                self._positions[record.topic, record.partition] = record.offset + 1
        return records

    def positions(self) -> dict[Partition, int]:
        return {Partition(*partition): at for partition, at in self._positions.items()}

    def beginnings(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._look_up(partitions, OFFSET_BEGINNING)

    def ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        return self._look_up(partitions, OFFSET_END)

    def offsets_at(self, partitions: Collection[Partition], when: float) -> dict[Partition, int]:
        ends, found = self.ends(partitions), self._look_up(partitions, max(0, int(when * 1000)))
        return {p: offset if offset >= 0 else ends[p] for p, offset in found.items()}

    def lags(self) -> dict[Partition, int]:
        lags = {}
        for partition, position in self.positions().items():
            _, end = self._consumer.get_watermark_offsets(TopicPartition(*partition), cached=True)
            lags[partition] = max(0, end - position)
        return lags

    def pause(self, partitions: Collection[Partition]) -> None:
        wanted = set(partitions)
        if wanted != self._paused:
            self._consumer.pause(_listed(wanted - self._paused))
            self._consumer.resume(_listed(self._paused - wanted))
            self._paused = wanted

    def committed(self, partitions: Collection[Partition]) -> dict[Partition, Commit]:
        found = ask(self._consumer, self._consumer.committed, _listed(partitions))
        return {
            Partition(p.topic, p.partition): Commit(p.offset, p.metadata or "")
            for p in found
            if p.offset >= 0
        }

    def commit(self, commits: Mapping[Partition, Commit]) -> None:
        if commits:
            offsets = [TopicPartition(*p, c.offset, c.metadata) for p, c in commits.items()]
            self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        """Finish the commits and leave the group, unless that waits on a broker that is gone."""
        self._member = None
        closing = Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(_TIMEOUT_S)

    def _rebalance(self, member: Member) -> None:
        if self._revoked:
            self._revoked = False
            member.revoked()
        if self._offered is not None:
            try:
                self.assign(member.assigned(self._offered))
                self._offered = None
            except Unreachable as error:  # the offer stands, and the next poll tries again
                log.warning("%s Trying again.", error)

    def _handle(self, message: Message, error: KafkaError) -> None:
        partition = Partition(message.topic() or "", message.partition() or 0)
        if error.code() == KafkaError._PARTITION_EOF:
            self._positions[partition] = message.offset() or 0  # past any transaction markers
        elif error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise OffsetsLost(partition)
        elif error.code() in (KafkaError._FATAL, *_REFUSALS):
            raise CarouselError(f"Kafka refused to be read: {error.str()}.")
        else:
            log.warning(error.str())

    def _look_up(self, partitions: Collection[Partition], when: int) -> dict[Partition, int]:
        wanted = [TopicPartition(*partition, when) for partition in partitions]
        return _offsets(ask(self._consumer, self._consumer.offsets_for_times, wanted))


def ask(
    consumer: Consumer, call: Callable[..., list[TopicPartition]], partitions: list[TopicPartition]
) -> list[TopicPartition]:
    """Ask the broker about partitions, and go on asking for a while: a leader may be on its way."""
    deadline, patience = time.monotonic() + _TIMEOUT_S, 1.0
    while partitions:
        try:
            found = call(partitions, timeout=patience)
            if not (errors := [p.error for p in found if p.error]):
                return found
            error = errors[0]
        except KafkaException as failure:
            error = failure.args[0]
        if error.code() in _REFUSALS:
            raise CarouselError(f"Kafka refused to give offsets: {error.str()}.")
        if time.monotonic() > deadline:
            raise Unreachable(f"Kafka gave no offsets for {partitions[0].topic}: {error.str()}.")
        time.sleep(0.05)
        patience *= 2 if patience < _TIMEOUT_S / 2 else 1  # for a slow link
        # Left alone, librdkafka goes on for minutes believing that a partition has no leader.
        with suppress(KafkaException):
            for topic in {partition.topic for partition in partitions}:
                consumer.list_topics(topic, timeout=patience)
    return []


def _record(message: Any) -> Record:
    milliseconds = message.timestamp()[1]
    try:
        headers = message.headers()
    except (UnicodeDecodeError, SystemError):  # a header's name is not UTF-8
        headers = None
    return Record(
        message.topic(),
        message.partition(),
        message.offset(),
        milliseconds / 1000 if 0 < milliseconds < 2.5e14 else time.time(),
        message.key(),
        message.value(),
        headers,
    )


def _listed(partitions: Collection[Partition]) -> list[TopicPartition]:
    return [TopicPartition(*partition) for partition in partitions]


def _offsets(found: list[TopicPartition]) -> dict[Partition, int]:
    return {Partition(p.topic, p.partition): p.offset for p in found}

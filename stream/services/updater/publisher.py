"""Numbers the updater's snapshots, and sends them and the profiles to the rankers."""

import logging
from collections.abc import Iterable, Mapping

from stream.core.model import Model
from stream.core.profiles import Profiles
from stream.errors import CarouselError
from stream.kafka.transport import Partition, Reader, Unreachable, read_to_end
from stream.log_throttle import LogThrottle
from stream.services.loop import Context
from stream.wire import profiles, snapshots
from stream.wire.chunks import Assembler, T

log = logging.getLogger(__name__)


def read_snapshots(reader: Reader, topic: str) -> Assembler[snapshots.Snapshot]:
    return read_chunks(reader, topic, snapshots.Assembler())


def read_chunks(reader: Reader, topic: str, assembler: Assembler[T]) -> Assembler[T]:
    throttle = LogThrottle()
    for record in read_to_end(reader, reader.beginnings([Partition(topic, 0)])):
        try:
            assembler.add(record.value or b"")
        except CarouselError as error:
            if throttle.due():
                log.warning("Passing over %s at %d: %s", topic, record.offset, error)
    return assembler


class Publisher:
    """Writes snapshots and profiles to their topics."""

    def __init__(self, context: Context, reader: Reader) -> None:
        self._context = context
        self._reader = reader
        self._partition = Partition(context.settings.topics.name("snapshots"), 0)
        found = read_snapshots(reader, self._partition.topic)
        self.version = max(found.highest_version, int(found.too_new is not None))
        self.saved = self.version  # that of the checkpoint which the last snapshot rests on
        if found.newest and not found.too_new:
            self.saved = found.newest.checkpoint or found.newest.version
        self.model: Model | None = None  # the last one published from here
        self._key_set = found.free_key_set
        self._expected_end: int | None = None

    def publish(
        self, models: Mapping[str, Model], users: Profiles, changed_users: Iterable[str]
    ) -> snapshots.Snapshot:
        """Send the models as snapshot `version`, and wait until it is stored."""
        context, writer = self._context, self._context.writer
        snapshot = snapshots.Snapshot.of(models, self.version, context.clock(), self.saved)
        self.model = snapshot.model
        chunks = list(snapshots.encode(snapshot, self._key_set))
        self._check_alone(len(chunks))
        for key, chunk in chunks:
            writer.send(self._partition.topic, chunk, key, partition=0)
        topic = context.settings.topics.name("profiles")
        for user_id in changed_users:
            if profile := users.by_user.get(user_id):
                writer.send(topic, profiles.encode(profile), user_id.encode())
        context.deliver()
        self._key_set = 0 if self._key_set else 1
        return snapshot

    def _check_alone(self, chunks: int) -> None:
        """Stop if a second updater writes snapshots. The lock only stops one in the same folder."""
        try:
            end = self._reader.ends([self._partition])[self._partition]
        except Unreachable:
            self._expected_end = None
            return
        if self._expected_end is not None and end > self._expected_end:
            raise CarouselError(
                f"Something else writes to {self._partition.topic}, most likely a second updater. "
                "Only one may run: stop the other, and start this one again."
            )
        self._expected_end = end + chunks

"""The deletions topic: asking for a user to be forgotten, and following what has been asked."""

import logging
from collections.abc import Iterable

import msgspec

from stream import events
from stream.config import Settings
from stream.core.deletions import Deletion, Deletions, HashKey
from stream.kafka import topics
from stream.kafka.transport import NO_ID, Broker, Record, Topic, deliver, partitions_of, read_to_end
from stream.log_throttle import LogThrottle

log = logging.getLogger(__name__)


def _secret(settings: Settings, topic: Topic) -> str:
    """Return the key on which writers and readers must agree."""
    return settings.users.hash_key or topic.id


class Deleter:
    """Makes the records by which a user is forgotten."""

    def __init__(self, broker: Broker, settings: Settings) -> None:
        names = settings.topics
        topics.create_missing(broker, names, ["deletions"])
        topic = topics.require(broker, names, ["deletions", "profiles"])[names.name("deletions")]
        self._key = HashKey(_secret(settings, topic))

    def records(self, user_id: str, now: float) -> list[tuple[str, str, bytes | None]]:
        """Return each one's topic role, key and value."""
        deletion = self._key.record(user_id, now)
        # With the tombstone, rankers drop the profile even while no updater runs.
        return [("deletions", deletion.user, events.encode(deletion)), ("profiles", user_id, None)]


def delete_user(broker: Broker, settings: Settings, user_id: str, now: float) -> None:
    """Record the deletion, and wait until Kafka has it."""
    events.convert({"request_id": "-", "user_id": user_id}, events.Request)  # refuses a bad id
    records, writer = Deleter(broker, settings).records(user_id, now), broker.writer()
    for role, key, value in records:
        writer.send(settings.topics.name(role), value, key.encode())
    deliver(writer)


class DeletionsReader:
    """Reads the whole topic when it is made, and then follows it.

    Where the topic's id is the key, that changes once an upgrade of the brokers gives it one. So
    the key of a topic with no id stays valid, and a reader that began with it takes on the new one.
    """

    def __init__(self, broker: Broker, settings: Settings) -> None:
        found = topics.require(broker, settings.topics, ["deletions"])
        (topic,) = found.values()
        self._broker, self._secret = broker, _secret(settings, topic)
        self.deletions = Deletions(self._secret)
        self._keys = {key.check: key for key in map(HashKey, (self._secret, NO_ID))}
        self.unusable = 0  # records that are damaged, or were made with another key
        self._reader = broker.reader(settings.topics.group("deletions"), follower=True)
        self._throttle = LogThrottle()
        self._read(read_to_end(self._reader, self._reader.beginnings(partitions_of(found))))

    def poll(self) -> set[int]:
        """Return the hashes of the deletions that have come since."""
        hashes: set[int] = set()
        while records := self._reader.poll(0):
            hashes |= self._read(records)
        return hashes

    def close(self) -> None:
        self._reader.close()

    def _read(self, records: Iterable[Record]) -> set[int]:
        hashes, may_have_new_id = set(), self._secret == NO_ID
        for record in records:
            try:
                deletion = msgspec.json.decode(record.value or b"", type=Deletion)
                if deletion.key not in self._keys and may_have_new_id:
                    may_have_new_id = False
                    for topic in self._broker.describe([record.topic]).values():
                        key = HashKey(topic.id)
                        self._keys[key.check] = key
                if deletion.key not in self._keys:
                    raise ValueError("it was made with another users.hash_key")
                hashes.add(self.deletions.add(deletion, self._keys[deletion.key]))
            except ValueError as error:
                self.unusable += 1
                if self._throttle.due():
                    log.error("Cannot apply %s at %d: %s.", record.topic, record.offset, error)
        return hashes

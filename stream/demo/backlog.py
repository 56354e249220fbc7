"""Measures how far the demo's joiner and updater lag, so that its traffic can wait."""

import time
from math import inf

from stream.config import Settings
from stream.kafka.embedded import PARTITION_BYTES
from stream.kafka.transport import Broker, Commit, partitions_of


class Backlog:
    """How far the joiner and the updater are behind the simulated users, by their commits."""

    def __init__(self, settings: Settings, broker: Broker) -> None:
        names = settings.topics
        self._readers = {name: broker.reader(names.group(name)) for name in ("joiner", "updater")}
        self._partitions = {
            role: partitions_of(broker.describe([names.name(role)]))
            for role in ("responses", "observations")
        }
        self._looked_at = -inf
        self._room = 0.0

    def room(self, response_bytes: int) -> float:
        """Return how many requests may be sent now, as the mock broker keeps few unread records."""
        if time.monotonic() - self._looked_at > 0.2:
            self._looked_at = time.monotonic()
            full = self._behind("joiner", "responses") * response_bytes > PARTITION_BYTES / 2
            self._room = 0 if full or self._behind("updater", "observations") > 16 else inf
        return self._room

    def is_empty(self) -> bool:
        """Return whether all that was shown has been joined, and then learned."""
        return not (self._behind("joiner", "responses") or self._behind("updater", "observations"))

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def _behind(self, service: str, role: str) -> int:
        reader, partitions = self._readers[service], self._partitions[role]
        committed = reader.committed(partitions)
        ends = reader.ends(partitions)
        return max(end - committed.get(p, Commit(0)).offset for p, end in ends.items())

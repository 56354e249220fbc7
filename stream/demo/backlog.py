"""Measures how far the demo's joiner and updater lag, so that its traffic can wait."""

import time
from math import inf
from threading import Event

from stream.config import Settings
from stream.kafka.embedded import PARTITION_BYTES
from stream.kafka.transport import Broker, Commit, partitions_of
from stream.world import BaseWorld

_DRAIN_S = 20


class Backlog:
    """How far the joiner and the updater are behind the simulated users, by their commits."""

    def __init__(self, settings: Settings, broker: Broker, world: BaseWorld) -> None:
        names = settings.topics
        self._readers = {name: broker.reader(names.group(name)) for name in ("joiner", "updater")}
        self._partitions = {
            role: partitions_of(broker.describe([names.name(role)]))
            for role in ("responses", "observations")
        }
        self._looked_at = -inf
        self._is_full = True
        self._response_bytes = 300 + 10 * (world.users.features.shape[1] + settings.rank.size)

    def is_full(self) -> bool:
        """Return whether requests must wait, as the embedded broker keeps few unread records."""
        if time.monotonic() - self._looked_at > 0.2:
            self._looked_at = time.monotonic()
            unread_bytes = self._behind("joiner", "responses") * self._response_bytes
            self._is_full = (
                unread_bytes > PARTITION_BYTES / 2 or self._behind("updater", "observations") > 16
            )
        return self._is_full

    def wait_until_empty(self, stopping: Event) -> None:
        """Wait a while for all that was shown to be joined, and then learned."""
        deadline = time.monotonic() + _DRAIN_S
        while self._behind("joiner", "responses") or self._behind("updater", "observations"):
            if time.monotonic() > deadline or stopping.wait(0.2):
                return

    def close(self) -> None:
        for reader in self._readers.values():
            reader.close()

    def _behind(self, service: str, role: str) -> int:
        reader, partitions = self._readers[service], self._partitions[role]
        committed = reader.committed(partitions)
        ends = reader.ends(partitions)
        return max(end - committed.get(p, Commit(0)).offset for p, end in ends.items())

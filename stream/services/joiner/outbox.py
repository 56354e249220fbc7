"""Gathers all that one partition's next transaction is to write."""

from stream.config.services import TopicSettings
from stream.core.join import Reject
from stream.core.observation import Correction
from stream.kafka.transport import Outgoing
from stream.services.dead_letters import DeadLetters, Origin
from stream.services.joiner import changelog
from stream.services.joiner.changelog import JoinProgress
from stream.services.joiner.index import Stored
from stream.services.joiner.upgrade import StoredEvents
from stream.wire import observations
from stream.wire.observations import Emission

_FULL_BYTES = 4_000_000


class Outbox:
    """Observations, changelog entries, forwarded events and dead letters, not yet committed."""

    def __init__(self, names: TopicSettings, number: int, dead_letters: DeadLetters) -> None:
        self.emissions: list[Emission] = []
        self._names, self._number, self._dead_letters = names, number, dead_letters
        self._records: list[Outgoing] = []
        self._bytes = 0

    def __bool__(self) -> bool:
        return bool(self._records or self.emissions)

    @property
    def full(self) -> bool:
        return self._bytes >= _FULL_BYTES

    def emit(self, correction: Correction, stamp: int, earlier: tuple[int, int] | None) -> None:
        self.emissions.append(Emission(stamp, correction.before, correction.after, earlier))

    def store(self, entries: list[Stored], time: float) -> None:
        for record in changelog.encode_entries(entries, time):
            self._add("join_state", self._number, record)

    def forward(self, events: StoredEvents, home: int) -> None:
        self._add("forwarded", home, changelog.encode_forwarded(events))

    def reject(self, reject: Reject[Origin]) -> None:
        """Dead-letter an event, unless that has been done."""
        if origin := reject.held.origin:
            self.dead_letter(origin, reject.reason, reject.detail)
            reject.held.origin = None

    def dead_letter(self, origin: Origin, reason: str, detail: str) -> None:
        self._add("dead_letters", -1, self._dead_letters.letter(origin, reason, detail))

    def take(self, progress: JoinProgress, time: float, fence: bool) -> list[Outgoing]:
        """Empty the outbox into a transaction's records.

        With `fence`, even no observations make a record: after one of this format, the updater
        ignores what a joiner of the first release writes to the partition.
        """
        if self.emissions or fence:
            for record in observations.encode(progress.source, self._number, self.emissions):
                self._add("observations", self._number, record)
        self._add("join_state", self._number, changelog.encode_progress(progress, time))
        records, self._records, self.emissions, self._bytes = self._records, [], [], 0
        return records

    def _add(self, role: str, partition: int, value: bytes) -> None:
        self._records.append(Outgoing(self._names.name(role), partition, value))
        self._bytes += len(value)

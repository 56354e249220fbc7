"""A service's copy of the histories topic."""

from pathlib import Path

from stream.errors import BadMessage
from stream.files.history_table import HistoryTable, Mark
from stream.kafka.transport import Partition, Reader, Record, Topic
from stream.wire import histories
from stream.wire.histories import POSITION_KEY, Position

_STALE_S = 12 * 3600  # Kafka keeps a tombstone for a day, so an older copy may have missed some
_MARK_EVERY_S = 60


class HistoryCopy:
    """Applies the topic's records to a table, and knows from where to read on."""

    def __init__(self, folder: Path | None, name: str, topic: Topic) -> None:
        self.table, self.partition = HistoryTable(folder), Partition(name, 0)
        self._topic, self._committed = topic, self.table.mark()
        _, self.offset, _, self._position = self._committed

    @property
    def position(self) -> Position | None:
        return histories.FORMAT.unseal(self._position, Position) if self._position else None

    def is_of_another_topic(self, reader: Reader) -> bool:
        """Return whether the topic has lost what this copy was made from."""
        before = Topic(self._committed.topic_id, self._topic.partitions)
        end = reader.ends([self.partition])[self.partition]
        return self.offset > 0 and (self._topic.was_remade_since(before) or end < self.offset)

    def start(self, reader: Reader, now: float) -> dict[Partition, int]:
        """Return where to read from, having emptied a copy that cannot go on."""
        first = reader.beginnings([self.partition])[self.partition]
        is_stale = now - self._committed.time > _STALE_S
        if is_stale or self.offset < first or self.is_of_another_topic(reader):
            self.table.clear()
            self.offset, self._position = first, None
        return {self.partition: self.offset}

    def apply(self, record: Record) -> None:
        """Take the topic's next record, or raise `BadMessage` or `NewerFormat`."""
        self.offset = record.offset + 1
        if not (key := (record.key or b"").decode(errors="replace")):
            raise BadMessage("corrupt", "a history has no key")
        if record.value is None:
            del self.table[key]
        elif key == POSITION_KEY:
            histories.FORMAT.unseal(record.value, Position)
            self._position = record.value
        else:
            self.table[key] = histories.decode(record.value)

    def set_position(self, position: Position) -> bytes:
        """Take the position that the updater is about to write, and return its record's value."""
        self._position = histories.FORMAT.seal(position)
        return self._position

    def commit(self, now: float) -> None:
        """Make the table last. It must hold nothing that the topic lacks."""
        mark, last = Mark(self._topic.id, self.offset, now, self._position), self._committed
        if mark.offset != last.offset or abs(now - last.time) > _MARK_EVERY_S:
            self.table.commit(mark)
            self._committed = mark

"""The updater's reading of the items topic."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from stream.core.catalogue import Catalogue, Listing
from stream.errors import BadMessage
from stream.events import Attributes
from stream.kafka.items import read_item
from stream.kafka.transport import Reader, Record, Topic, partitions_of, read_to_end
from stream.services.dead_letters import DeadLetters
from stream.services.metrics import UpdaterMetrics


class CatalogueReader:
    """Applies the topic's records to the learners' catalogues, of which the first reports faults.

    `read` is the checkpoint's next offset by partition, so that a bad record is reported once.
    """

    def __init__(
        self,
        catalogues: Sequence[Catalogue],
        read: dict[int, int],
        dead_letters: DeadLetters,
        metrics: UpdaterMetrics,
    ) -> None:
        self._catalogue, *self._others = catalogues
        self._read = read
        self._dead_letters = dead_letters
        self._metrics = metrics

    def catch_up(self, reader: Reader, name: str, topic: Topic) -> None:
        """Take the topic's last word on each item, so that items long gone get no number.

        The topic, not the checkpoint, says what is active: a tombstone may have come and gone.
        """
        listing = Listing()
        for record in read_to_end(reader, reader.beginnings(partitions_of({name: topic}))):
            self._apply(
                record, listing.set_active, record.offset >= self._read.get(record.partition, 0)
            )
        for catalogue in (self._catalogue, *self._others):
            catalogue.active.clear()
        for item_id, attributes in listing.attributes.items():
            try:
                self._set_active(item_id, item_id in listing.active, attributes)
            except BadMessage as error:
                self._metrics.dead_letters.labels(error.reason).inc()

    def follow(self, record: Record) -> bool:
        """Apply a new record. Return whether it changed the catalogue."""
        before = len(self._catalogue.active)
        self._apply(record, self._set_active, new=True)
        return self._catalogue.changed or len(self._catalogue.active) != before

    def _set_active(self, item_id: str, active: bool, attributes: Attributes | None) -> None:
        for other in self._others:
            with suppress(BadMessage):
                other.set_active(item_id, active, attributes)
        self._catalogue.set_active(item_id, active, attributes)

    def _apply(
        self, record: Record, set_active: Callable[[str, bool, Attributes | None], None], new: bool
    ) -> None:
        try:
            item = read_item(record, self._metrics.ignore if new else None)
            set_active(item.item_id, item.active, item.attributes)
        except BadMessage as error:
            if new:
                self._dead_letters.send(record, error.reason, error.detail)
        self._read[record.partition] = max(self._read.get(record.partition, 0), record.offset + 1)

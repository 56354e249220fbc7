"""The updater's reading of the items topic."""

from collections.abc import Callable

from stream.core.catalogue import Listing
from stream.core.learn import Models
from stream.core.user_context import pack
from stream.errors import BadMessage
from stream.events import Attributes
from stream.kafka.items import read_item
from stream.kafka.transport import Reader, Record, Topic, partitions_of, read_to_end
from stream.services.dead_letters import DeadLetters
from stream.services.metrics import UpdaterMetrics


class CatalogueReader:
    """Applies the topic's records to the models' items.

    `read` is the checkpoint's next offset by partition, so that a bad record is reported once.
    """

    def __init__(
        self,
        models: Models,
        read: dict[int, int],
        dead_letters: DeadLetters,
        metrics: UpdaterMetrics,
    ) -> None:
        self._models = models
        self._read = read
        self._dead_letters = dead_letters
        self._metrics = metrics

    def catch_up(self, reader: Reader, name: str, topic: Topic) -> None:
        """Take the topic's last word on each item, so that items long gone get no number.

        The topic, not the checkpoint, says what is active: a tombstone may have come and gone.
        """
        listing, embeddings = Listing(), dict[str, bytes | None]()

        def note(item_id: str, active: bool, own: Attributes | None, packed: bytes | None) -> None:
            listing.set_active(item_id, active, own)
            embeddings[item_id] = packed or embeddings.get(item_id)

        for record in read_to_end(reader, reader.beginnings(partitions_of({name: topic}))):
            self._apply(record, note, record.offset >= self._read.get(record.partition, 0))
        for item_id in {i for learner in self._models.values() for i in learner.items.active}:
            self._models.set_active(item_id, False)
        for item_id, attributes in listing.attributes.items():
            try:
                self._models.set_active(
                    item_id, item_id in listing.active, attributes, embeddings[item_id]
                )
            except BadMessage as error:
                self._metrics.dead_letters.labels(error.reason).inc()

    def follow(self, record: Record) -> bool:
        """Apply a new record. Return whether it changed the catalogue."""
        items = self._models.default.items
        before = len(items.active), items.revision
        self._apply(record, self._models.set_active, new=True)
        return (len(items.active), items.revision) != before

    def _apply(
        self,
        record: Record,
        set_active: Callable[[str, bool, Attributes | None, bytes | None], None],
        new: bool,
    ) -> None:
        try:
            item = read_item(record, self._metrics.ignore if new else None)
            set_active(item.item_id, item.active, item.attributes, pack(item.embedding))
        except BadMessage as error:
            if new:
                self._dead_letters.send(record, error.reason, error.detail)
        self._read[record.partition] = max(self._read.get(record.partition, 0), record.offset + 1)

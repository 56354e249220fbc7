"""The models of [models.NAME] in the updater. One that is new catches up while the rest go on."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from operator import ge

from stream.core.observation import Correction, Observation
from stream.errors import BadMessage
from stream.kafka.transport import Partition, Reader
from stream.services.loop import Context
from stream.services.updater.buffer import Buffer
from stream.wire import observations
from stream.wire.checkpoint import Progress
from stream.wire.frame import NewerFormat
from stream.wire.observations import Stamped

log = logging.getLogger(__name__)

Teach = Callable[[str, list[Observation], list[Correction]], object]  # the model of this name


class Challenger:
    """Feeds a named model, with stamps of its own so that it too learns each carousel once.

    While `progress.relearn_until` is set, it reads the kept observations for itself. From then on
    it is given what the updater reads, and its offsets mean nothing.
    """

    def __init__(
        self, name: str, context: Context, progress: Progress | None, teach: Teach
    ) -> None:
        self.progress, self._is_new = progress or Progress(), progress is None
        self.buffer = Buffer(self.progress)
        self._name, self._context, self._teach = name, context, teach
        self._reader: Reader | None = None

    @property
    def is_behind(self) -> bool:
        return bool(self.progress.relearn_until)

    def start(self, main: Progress, reader: Reader) -> None:
        """Begin to catch up with the default model, if that has read what this one has not."""
        progress, names = self.progress, self._context.settings.topics
        if not self._is_new and not self.is_behind:
            return
        partitions = [Partition(names.name("observations"), n) for n in range(len(main.offsets))]
        starts = reader.beginnings(partitions)
        if progress.topic_id == main.topic_id:
            starts |= {
                p: max(starts[p], at) for p, at in zip(partitions, progress.offsets, strict=False)
            }
        progress.topic_id, progress.offsets = main.topic_id, [starts[p] for p in partitions]
        behind = not all(map(ge, progress.offsets, main.offsets))
        progress.relearn_until = list(main.offsets) if behind else []
        if behind:
            log.info("Training the model %s on the kept observations.", self._name)
            self._reader = self._context.broker.reader(names.group("updater"))
            self._reader.assign(starts)

    def add(self, partition: int, stamped: Stamped) -> None:
        """Take a record that the updater has read."""
        if not self.is_behind:
            self.buffer.add(partition, stamped)

    def catch_up(self, offsets: Sequence[int]) -> bool:
        """Read on toward the updater's offsets. Return whether it has just reached them."""
        if (reader := self._reader) is None:
            return False
        for record in reader.poll(0):
            with suppress(BadMessage, NewerFormat):  # which the updater itself reports
                self.buffer.add(record.partition, observations.decode(record.value or b""))
            if self.buffer.rows >= self._context.settings.update.rows:
                self.learn()
        for (_, number), position in reader.positions().items():
            self.progress.offsets[number] = position
        if not all(map(ge, self.progress.offsets, offsets)):
            return False
        log.info("The model %s has caught up.", self._name)
        self.progress.relearn_until = []
        self.close()
        return True

    def learn(self) -> None:
        """Empty the buffer into the model. It works on copies, as other models share the rows."""
        new, corrections = self.buffer.take()
        copies = [Correction(copy(each.before), copy(each.after)) for each in corrections]
        self._teach(self._name, [*map(copy, new)], copies)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

"""Keeps what a ranker serves up to date with the items, snapshots and profiles topics."""

import logging
from collections.abc import Iterable

import numpy as np

from stream.core.learn.catalogue import ActiveItems
from stream.core.profiles import Profiles
from stream.core.rank import Responder
from stream.diversity import Budget
from stream.errors import CarouselError
from stream.kafka import topics
from stream.kafka.transport import Record, partitions_of, read_to_end
from stream.log_throttle import LogThrottle
from stream.services.features import feature_source
from stream.services.items import read_item
from stream.services.loop import Context
from stream.services.metrics import RankerMetrics
from stream.wire import profiles, snapshots

log = logging.getLogger(__name__)


class ModelLoader:
    """Builds a new `responder` for each change, so that no batch sees half of one."""

    def __init__(self, context: Context, metrics: RankerMetrics) -> None:
        self._settings = settings = context.settings
        roles = ["items", "snapshots", "profiles"]
        self.topics = topics.require(context.broker, settings.topics, roles)
        self.profiles = Profiles(settings.xquad.profiles)
        self.reader = context.broker.reader(settings.topics.group("follower"))
        self._roles = dict(zip(self.topics, roles, strict=True))
        self._metrics, self._clock = metrics, context.clock
        self._rng = np.random.default_rng()
        self._features = feature_source(settings, metrics.bad_features)
        self._active = ActiveItems()
        self._budget = Budget(settings.xquad)
        self._assembler = snapshots.Assembler()
        self._throttle = LogThrottle()
        metrics.created.set(context.clock())

    def catch_up(self) -> None:
        self._read(read_to_end(self.reader, self.reader.beginnings(partitions_of(self.topics))))
        if self._assembler.too_new:  # better not to start than to serve a stale model
            raise self._assembler.too_new
        self._swap(self._assembler.newest)
        log.info("Serving version %d, with %d items.", self.responder.version, len(self._active))

    def follow(self, timeout: float) -> None:
        if self._read(self.reader.poll(timeout)):
            try:
                self._swap(self._assembler.newest)
            except CarouselError as error:  # its policy is not installed here
                self._pass_over("the newest snapshot", error)
                self._swap(self._served)

    def _read(self, records: Iterable[Record]) -> bool:
        """Returns whether the catalogue or the model changed."""
        changed, snapshot = False, self._assembler.newest
        for record in records:
            role = self._roles[record.topic]
            try:
                if role == "items":
                    item = read_item(record)  # the updater dead-letters a bad one
                    changed |= item.active != (item.item_id in self._active)
                    self._active.set_active(item.item_id, item.active)
                elif role == "snapshots":
                    self._assembler.add(record.value or b"")
                elif record.key:
                    self._read_profile(record.key.decode(errors="replace"), record)
            except CarouselError as error:
                self._pass_over(f"{record.topic} at {record.offset}", error)
        self.profiles.expire(self._clock() - self._settings.topics.profile_retention)
        return changed or self._assembler.newest is not snapshot

    def _read_profile(self, user_id: str, record: Record) -> None:
        if record.value is None:
            self.profiles.remove(user_id)
        else:
            self.profiles.put(user_id, profiles.decode(record.value))
            self.profiles.touch([user_id], record.time)

    def _pass_over(self, what: str, error: CarouselError) -> None:
        self._metrics.skipped.inc()
        if self._throttle.due(type(error).__name__):
            log.warning("Passing over %s: %s", what, error)

    def _swap(self, snapshot: snapshots.Snapshot | None) -> None:
        model = snapshot.model if snapshot else None
        self.responder = Responder(
            self._settings.ranker,
            model,
            self._active,
            self.profiles,
            self._rng,
            version=snapshot.version if snapshot else 0,
            features=self._features,
            budget=self._budget,
        )
        self._served = snapshot
        self._metrics.items.set(len(self._active))
        self._metrics.version.set(self.responder.version)
        if snapshot:
            self._metrics.created.set(snapshot.created)

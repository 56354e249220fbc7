"""The join of one partition number: settles what is due, expires what is old, and commits."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from math import inf

from stream import limits
from stream.config import Settings
from stream.core.join import Events, MatchSettings, Reject, match
from stream.core.join.settling import JoinEntry, settle
from stream.core.observation import Observation
from stream.core.user_context import strip
from stream.kafka.transport import Commit, Partition
from stream.services.dead_letters import DeadLetters, Origin
from stream.services.joiner import changelog, upgrade
from stream.services.joiner.changelog import JoinProgress
from stream.services.joiner.deleted_users import is_covered, strip_events, user_ids
from stream.services.joiner.index import Stored
from stream.services.joiner.intake import Intake
from stream.services.joiner.monitoring import Monitor
from stream.services.joiner.outbox import Outbox
from stream.services.joiner.recovery import INPUTS, Recovery, commit_metadata

_PENDING_WINDOWS = 3  # for which an unmatched click waits for a re-sent impression to explain it
_MOST_PENDING = 100_000  # any more are rejected at the horizon


class Task:
    """Owns a partition until a transaction fails. Its memory is then ahead of Kafka, so drop it."""

    def __init__(
        self,
        recovery: Recovery,
        progress: JoinProgress,
        settings: Settings,
        dead_letters: DeadLetters,
        monitor: Monitor,
    ) -> None:
        self.partitions, self.index = recovery.partitions, recovery.index
        self._outbox = Outbox(settings.topics, recovery.number, dead_letters)
        self.intake = Intake(recovery.number, settings, progress, self._outbox, monitor.metrics)
        self._transactor, self._progress, self._monitor = recovery.transactor, progress, monitor
        self._matching, self._wait = MatchSettings.of(settings), settings.join.wait_s
        self._pending_rejections: deque[tuple[float, str]] = deque(maxlen=_MOST_PENDING)  # when, id
        self._written_at = -inf
        self._deletions = recovery.deletions
        self.strip_users(self._deletions.times)  # the changelog still has them

    def positions(self) -> dict[Partition, int]:
        return {self.partitions[role]: at for role, at in self.intake.positions.items()}

    def check(
        self, positions: Mapping[Partition, int], ends: Mapping[Partition, int], now: float
    ) -> None:
        """Take the reader's positions and fresh end offsets, and expire what is then old."""
        inputs = {role: self.partitions[role] for role in self.intake.positions}
        settled_until = self.intake.note_ends(
            {role: positions.get(partition, 0) for role, partition in inputs.items()},
            {role: ends[partition] for role, partition in inputs.items()},
            now,
        )
        self._expire(settled_until - self._matching.horizon)

    def advance(self, now: float, room: float) -> None:
        """Settle the events that are due. `room` is the memory for those that wait."""
        if inherited := self.intake.take_inherited():
            converted = {name: upgrade.as_events(own) for name, own in inherited.items()}
            self._settle(converted, now, emitted=inherited)
        pending, overdue = self._pending_rejections, {}
        while pending and pending[0][0] <= self.intake.read_until():
            overdue[pending.popleft()[1]] = True
        if due := self.intake.take_due(room, also=overdue):
            self._settle(due, now, overdue)
        if self._outbox.full:
            self.commit(now)

    def commit(self, now: float) -> None:
        """Write the outbox and the progress in one transaction."""
        progress = self.intake.updated(self._progress)
        # Even an idle partition writes now and then, or retention would take its progress.
        stale = abs(now - self._written_at) >= min(3600, self._matching.horizon / 4)
        if self._outbox or progress.settled != self._progress.settled or stale:
            progress.oldest, self._progress = self.index.oldest, progress
            emissions, fence = self._outbox.emissions, self._written_at == -inf
            self._transactor.write(self._outbox.take(progress, now, fence))
            self._monitor.count(emissions)
            self._written_at = now

    def strip_users(self, users: Collection[int]) -> None:
        """Strip the users with these hashes from the index."""

        def stripped(value: bytes) -> bytes:
            entry = changelog.decode_entry(value)
            if is_covered(entry.events, self._deletions):
                strip_events(entry.events)
                entry.user_deleted = True
            return changelog.encode_entry(entry)

        if users:
            self.index.rewrite(users, stripped)

    def commits(self) -> dict[Partition, Commit]:
        """Return the offsets for the group, which only tools that watch lag go by."""
        settled, metadata = self._progress.settled, commit_metadata(self._progress)
        return {self.partitions[role]: Commit(settled[role], metadata) for role in INPUTS}

    def close(self) -> None:
        self._transactor.close()
        self.index.close()

    def _settle(
        self,
        due: Mapping[str, Events[Origin]],
        now: float,
        overdue: Collection[str] = (),
        emitted: Mapping[str, Sequence[Observation]] = {},
    ) -> None:
        """Add events to their entries. The unmatched clicks of `overdue` ids are rejected."""
        found, changed = self.index.get(list(due)), []
        for request_id, new in due.items():
            known = changelog.decode_entry(found[request_id]) if request_id in found else None
            told = emitted.get(request_id, ())
            if not told and not (known and known.events.impressions):
                self.intake.refuse_late(new)
            stored = self._settle_one(request_id, known, new, told, request_id in overdue, now)
            if stored and stored.value != found.get(request_id):
                changed.append(stored)
        self.index.put(changed, now)
        self._outbox.store(changed, now)

    def _settle_one(
        self,
        request_id: str,
        known: JoinEntry[Origin] | None,
        new: Events[Origin],
        emitted: Sequence[Observation],
        is_overdue: bool,
        now: float,
    ) -> Stored | None:
        count = len(new) + (len(known.events) if known else 0)
        if count > limits.EVENTS_PER_REQUEST:
            self._refuse_all(request_id, new)
        if not count or count > limits.EVENTS_PER_REQUEST:
            return None
        deleted = (known is not None and known.user_deleted) or is_covered(new, self._deletions)
        if deleted:
            for events in (new, known.events) if known else (new,):
                strip_events(events)
            for seen in emitted:
                strip(seen)
        entry, corrections, unmatched = settle(known, new, self._matching, emitted)
        entry.user_deleted = deleted
        unmatched = [reject for reject in unmatched if reject.held.origin]
        if unmatched and entry.events.impressions:
            if is_overdue:
                for reject in unmatched:
                    self._outbox.reject(reject)
                unmatched = []
            else:
                until = now + _PENDING_WINDOWS * self._matching.window
                self._pending_rejections.append((until, request_id))
        earlier, first = entry.stamps, self._progress.next_stamp
        if corrections:
            entry.stamps = earlier[0] if earlier else first, first + len(corrections) - 1
        value = changelog.encode_entry(entry)
        if len(value) > changelog.ENTRY_BYTES:
            self._refuse_all(request_id, new)
            return None
        for stamp, correction in enumerate(corrections, first):
            self._outbox.emit(correction, stamp, earlier)
        self._progress.next_stamp += len(corrections)
        return Stored(request_id, bool(unmatched), value, user_ids(entry.events))

    def _refuse_all(self, request_id: str, new: Events[Origin]) -> None:
        detail = (
            f"{request_id!r} has more than {limits.EVENTS_PER_REQUEST:,} events, or "
            f"{changelog.ENTRY_BYTES:,} bytes of them. Give each carousel an id of its own."
        )
        for held in new.every():
            self._outbox.reject(Reject("too_many_events", detail, held))

    def _expire(self, before: float) -> None:
        unmatched, times = self.index.expire(before)
        if times is None:
            return
        self._progress.expired_until = times[1]
        # What is stamped well before all that has expired is a backfill, of which nothing is gone.
        self.intake.widen_gap(times[0] - self._wait - self._matching.horizon, times[1])
        for entry in map(changelog.decode_entry, unmatched):
            for reject in match(entry.events, entry.settings).rejects:
                self._outbox.reject(reject)

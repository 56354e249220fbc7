"""The join of one partition number: settles what is due, expires what is old, and commits."""

from collections import deque
from collections.abc import Collection, Mapping
from math import inf

from stream import limits
from stream.config import Settings
from stream.core.join import Events, MatchSettings, Reject, match
from stream.core.join.forgetting import is_covered, strip_events, user_ids
from stream.core.join.settling import Entry, every, settle
from stream.events import encode
from stream.kafka.transport import Commit, Partition
from stream.services.dead_letters import DeadLetters, Origin
from stream.services.joiner import changelog
from stream.services.joiner.changelog import Progress
from stream.services.joiner.index import Stored
from stream.services.joiner.intake import Intake
from stream.services.joiner.monitoring import Monitor
from stream.services.joiner.outbox import Outbox
from stream.services.joiner.recovery import INPUTS, Recovery, commit_metadata

_DOUBT_WINDOWS = 3  # for which a click that counts for nothing is given the benefit of the doubt
_MOST_DOUBTS = 100_000  # any more are reported at the horizon


class Task:
    """Owns a partition until a transaction fails. Its memory is then ahead of Kafka, so drop it."""

    def __init__(
        self,
        recovery: Recovery,
        progress: Progress,
        settings: Settings,
        dead_letters: DeadLetters,
        monitor: Monitor,
    ) -> None:
        self.partitions, self.index = recovery.partitions, recovery.index
        self._outbox = Outbox(settings.topics, recovery.number, dead_letters)
        self.intake = Intake(recovery.number, settings, progress, self._outbox, monitor.metrics)
        self._transactor, self._progress, self._monitor = recovery.transactor, progress, monitor
        self._matching, self._wait = MatchSettings.of(settings), settings.join.wait_s
        # Request ids with a click that a re-sent impression may yet explain, and until when.
        self._doubts: deque[tuple[float, str]] = deque(maxlen=_MOST_DOUBTS)
        self._written_at = -inf
        self._deletions = recovery.deletions
        self.forget(self._deletions.times)  # the changelog still has them

    def positions(self) -> dict[Partition, int]:
        return {self.partitions[role]: at for role, at in self.intake.positions.items()}

    def check(
        self, positions: Mapping[Partition, int], ends: Mapping[Partition, int], now: float
    ) -> None:
        """Take the reader's positions, which pass transaction markers, and fresh end offsets."""
        intake = self.intake
        for role, at in intake.positions.items():
            intake.positions[role] = max(at, positions.get(self.partitions[role], at))
        by_role = {role: ends[self.partitions[role]] for role in intake.positions}
        intake.watermarks.note(by_role, now)
        if self._progress.clicks_lost and intake.positions["clicks"] >= by_role["clicks"]:
            intake.found_clicks(now)
        settled = intake.waiting.settled(intake.positions)
        intake.watermarks.forget(settled)
        self._expire(intake.watermarks.watermark(settled) - self._matching.horizon)

    def advance(self, now: float, room: float) -> None:
        """Settle the events that are due. `room` is the memory for those that wait."""
        intake = self.intake
        others = {role: at for role, at in intake.positions.items() if role != "impressions"}
        watermark = intake.watermarks.watermark(others)
        due, judged = intake.waiting.take_due(watermark, room), set()
        while self._doubts and self._doubts[0][0] <= intake.watermarks.watermark(intake.positions):
            judged.add(request_id := self._doubts.popleft()[1])
            intake.waiting.take(request_id, due, impressions=True)
        while intake.inherited:
            request_id, events = intake.inherited.popitem()
            due.setdefault(request_id, Events()).inherited += events.inherited
        if due:
            self._settle(due, judged, now)
        if self._outbox.full:
            self.commit(now)

    def commit(self, now: float) -> None:
        """Write the outbox and the progress in one transaction."""
        progress, positions = self._progress, self.intake.positions
        settled = self.intake.waiting.settled(positions)
        # Even an idle partition writes now and then, or retention would take its progress.
        stale = abs(now - self._written_at) >= min(3600, self._matching.horizon / 4)
        if self._outbox or settled != progress.settled or stale:
            progress.settled, progress.oldest = settled, self.index.oldest
            progress.read = {r: max(at, progress.read.get(r, 0)) for r, at in positions.items()}
            emissions, fence = self._outbox.emissions, self._written_at == -inf
            self._transactor.write(self._outbox.take(progress, now, fence))
            self._monitor.count(emissions)
            self._written_at = now

    def forget(self, users: Collection[int]) -> None:
        """Strip the users with these hashes from the index."""

        def stripped(value: bytes) -> bytes:
            entry = changelog.decode_entry(value)
            if is_covered(entry.events, self._deletions):
                _strip(entry.events)
                entry.forgotten = True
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

    def _settle(self, due: dict[str, Events[Origin]], judged: set[str], now: float) -> None:
        found, changed = self.index.get(list(due)), []
        for request_id, new in due.items():
            known = changelog.decode_entry(found[request_id]) if request_id in found else None
            if not (known and (known.events.impressions or known.events.inherited)):
                self._refuse_forgotten(new)
            if stored := self._settle_one(request_id, known, new, request_id in judged, now):
                changed += [stored] if stored.value != found.get(request_id) else []
        self.index.put(changed, now)
        self._outbox.store(changed, now)

    def _settle_one(
        self,
        request_id: str,
        known: Entry[Origin] | None,
        new: Events[Origin],
        judge: bool,
        now: float,
    ) -> Stored | None:
        count = len(new) + (len(known.events) if known else 0)
        if count > limits.EVENTS_PER_REQUEST:
            self._refuse_all(request_id, new)
        if not count or count > limits.EVENTS_PER_REQUEST:
            return None
        forgotten = (known is not None and known.forgotten) or is_covered(new, self._deletions)
        for events in (new, known and known.events) if forgotten else ():
            _strip(events or Events())
        entry, corrections, unmatched = settle(known, new, self._matching)
        entry.forgotten = forgotten
        unmatched = [reject for reject in unmatched if reject.held.origin]
        if unmatched and (entry.events.impressions or entry.events.inherited):
            if judge:
                for reject in unmatched:
                    self._outbox.reject(reject)
                unmatched = []
            else:
                self._doubts.append((now + _DOUBT_WINDOWS * self._matching.window, request_id))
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

    def _refuse_forgotten(self, new: Events[Origin]) -> None:
        """Without the clicks that may have come for it, an impression would teach false skips."""
        start, end = self._progress.forgotten
        for held in [held for held in new.impressions if start <= held.time < end]:
            new.impressions.remove(held)
            why = "it arrived after join.horizon, or its clicks are gone from their topic"
            detail = f"impression {held.event.request_id!r} was not learned: {why}"
            self._outbox.reject(Reject("late_impression", detail, held))

    def _refuse_all(self, request_id: str, new: Events[Origin]) -> None:
        detail = (
            f"{request_id!r} has more than {limits.EVENTS_PER_REQUEST:,} events, or "
            f"{changelog.ENTRY_BYTES:,} bytes of them. Give each carousel an id of its own."
        )
        for held in every(new):
            self._outbox.reject(Reject("too_many_events", detail, held))

    def _expire(self, before: float) -> None:
        loose, times = self.index.expire(before)
        if times is None:
            return
        self._progress.expired_until = times[1]
        # What is stamped well before all that has expired is a backfill, of which nothing is gone.
        self._progress.forget(times[0] - self._wait - self._matching.horizon, times[1])
        for entry in map(changelog.decode_entry, loose):
            for reject in match(entry.events, entry.settings).rejects:
                self._outbox.reject(reject)


def _strip(events: Events[Origin]) -> None:
    strip_events(events)
    for click in events.clicks:  # whose own bytes may name the user in a field of the app's
        if click.origin:
            click.origin.value = encode(click.event)

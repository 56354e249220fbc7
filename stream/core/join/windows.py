"""When one partition's impressions may be closed, and what must be read again after a restart.

The rule above all: a late pipeline never turns a click into a skip. An impression waits until its
clicks have surely been read, and is dropped unlearned if they may be gone.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, takewhile
from math import inf
from typing import Generic, Protocol, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from stream.config.services import JoinSettings
from stream.core.join.matching import Held, Join, Reject
from stream.core.join.silence import Silence
from stream.core.join.watermark import Watermark
from stream.core.observation import Observation
from stream.events import Click, Impression, Response

INPUTS = ("impressions", "clicks", "responses")
_MOST_WAITING = 10_000  # impressions; the rest wait in Kafka
_LOOKAHEAD = 7  # waiting impressions, of which the oldest is how far the join has come


class Source(Protocol):
    """Where in its partition an event was read."""

    offset: int
    time: float  # when it was written


Origin = TypeVar("Origin", bound=Source)


class Marks(Struct):
    """State saved in the commit metadata."""

    closed: int = -1  # the offset of the last impression closed
    read: dict[str, int] = field(default_factory=dict)  # by input
    backlog: dict[str, int] = field(default_factory=dict)  # the ends after an outage, by input
    horizon: float = -1e12  # clicks stamped before it may be gone
    silence: Silence = field(default_factory=Silence)


class Windows(Generic[Origin]):
    """Closes one partition's impressions as their windows end."""

    def __init__(
        self, settings: JoinSettings, starts: dict[str, int], marks: Marks, clicks_lost: bool
    ) -> None:
        self.watermarks = {name: Watermark(settings.window, starts[name]) for name in INPUTS}
        self.waiting: deque[Held[Impression, Origin]] = deque()
        self.stalled_s = 0.0  # for how long clicks have been silent
        self._impressions, self._clicks, self._responses = self.watermarks.values()
        self._window, self._max_stall = settings.window, settings.max_stall
        self._join: Join[Origin] = Join(settings.window, settings.visible)
        self._marks = marks
        self._clicks_lost = clicks_lost
        self._replaying = True  # until the state that the marks describe has been rebuilt
        self._fresh_clicks: list[Held[Click, Origin]] = []  # those that came during the replay
        self._unsettled = False  # producers may still be sending what they kept in an outage
        self._checked_through = 0  # impressions before this offset were read before the last check
        self._progress = -inf
        self._anchor = -inf
        # The closed impressions that could still be repeated, in runs: first offset, latest stamp.
        self._recent: deque[tuple[int, float]] = deque()
        self._run_ahead, self._in_outage = 0, False

    def add_impression(self, held: Held[Impression, Origin], now: float) -> None:
        self._impressions.admit(held, held.origin.time, now)
        self._impressions.stop_drifting()
        self.waiting.append(held)

    def add_click(self, held: Held[Click, Origin], now: float) -> None:
        self._clicks.admit(held, held.origin.time, now)
        self._trust_clicks_from(held.time)
        self.stalled_s = 0
        if self._replaying and not self.is_repeat("clicks", held.origin.offset):
            self._fresh_clicks.append(held)
        else:
            self._join.add_click(held)

    def add_response(self, held: Held[Response, Origin], now: float) -> None:
        self._responses.admit(held, held.origin.time, now)
        self._join.add_response(held)

    def is_repeat(self, name: str, offset: int) -> bool:
        """Whether a record was read before the restart too."""
        return offset < self._marks.read.get(name, 0)

    def check(self, ends: dict[str, int] | None, now: float, unsettled: bool) -> None:
        """Take freshly fetched end offsets, or None if there were none to be had.

        After an outage each producer sends its own backlog, so stamps say nothing of what is yet to
        come. All that arrives while `unsettled` is therefore joined as one.
        """
        if ends and (unsettled or self._unsettled):
            self._marks.backlog = ends
        self._unsettled = unsettled or (self._unsettled and not ends)
        for name, watermark in self.watermarks.items():
            watermark.check(ends[name] if ends else None, now)
            watermark.in_order = not self._in_backlog(name, watermark.position)
        self._checked_through = self._impressions.position
        if self._clicks.drained:
            self._trust_clicks_from(now)
        if self.waiting:
            self._wait_for_clicks(self.waiting[0].time)
        elif oldest := [held[0].time for held in (self._join.clicks, self._join.responses) if held]:
            self._impressions.drift(since=min(oldest))

    def advance(self, now: float) -> tuple[list[tuple[int, Observation]], list[Reject[Origin]]]:
        """Close what is due. Gives the observations with their offsets, and the rejects."""
        for watermark in self.watermarks.values():
            watermark.tick(now)
        if self._clicks_lost or (self._replaying and not self._replay()):
            return [], []
        if self._in_backlog("clicks", self._clicks.position):
            return [], []
        observations = []
        clicks_through = self._clicks.frontier(now)
        for impression in self._due(clicks_through):
            self._marks.closed = impression.origin.offset
            if observation := self._close(impression, clicks_through):
                observations.append((impression.origin.offset, observation))
        upcoming = self.waiting[0].origin.offset if self.waiting else self._impressions.position
        if not self._in_backlog("impressions", upcoming):
            self._let_go(now)
        rejects, self._join.rejects = self._join.rejects, []
        return observations, rejects

    def ahead(self, paused: Iterable[str]) -> Iterator[str]:
        """The inputs that have run so far ahead that they are better left in Kafka."""
        most = _MOST_WAITING // 2 if "impressions" in paused else _MOST_WAITING
        if len(self.waiting) >= most and not self._must_look_ahead():
            yield "impressions"
        for name, held in (("clicks", self._join.clicks), ("responses", self._join.responses)):
            needed = self._replaying or self._in_backlog(name, self.watermarks[name].position)
            if not needed and (self.waiting or held):
                oldest = self.waiting[0].time if self.waiting else held[0].time
                if self.watermarks[name].clock > max(oldest, self._progress) + 3 * self._window:
                    yield name

    def recovery(self) -> tuple[dict[str, int], Marks] | None:
        """The oldest offsets still needed, and the marks; None while the last ones still stand."""
        if self._replaying or self._clicks_lost:
            return None
        read = {name: watermark.position for name, watermark in self.watermarks.items()}
        needed = dict(read)
        if self._recent or self.waiting:
            first = self._recent[0][0] if self._recent else self.waiting[0].origin.offset
            needed["impressions"] = first
        for name, held in (("clicks", self._join.clicks), ("responses", self._join.responses)):
            if held:
                needed[name] = held[0].origin.offset
        return needed, replace(self._marks, read=read)

    def _in_backlog(self, name: str, offset: int) -> bool:
        return self._unsettled or offset < self._marks.backlog.get(name, 0)

    def _replay(self) -> bool:
        """Close again, in silence, what was closed before. Returns whether that is done."""
        if self.is_repeat("clicks", self._clicks.position):
            return False
        while self.waiting and self.waiting[0].origin.offset <= self._marks.closed:
            self._join.close(self._take())
        self._join.rejects.clear()
        if self._impressions.position <= self._marks.closed:
            return False
        self._replaying = False
        for click in self._fresh_clicks:
            self._join.add_click(click)
        self._fresh_clicks.clear()
        return True

    def _due(self, clicks_through: float) -> Iterator[Held[Impression, Origin]]:
        responses = self._responses
        while self.waiting:
            first = self.waiting[0]
            deadline = first.time + self._window
            answered = responses.drained and first.origin.offset < self._checked_through
            ready = clicks_through > deadline and (answered or responses.clock > deadline)
            if not ready and not self._is_late(first):
                return
            yield self._take()
        self._clicks.stop_drifting()
        self.stalled_s = 0

    def _take(self) -> Held[Impression, Origin]:
        impression = self.waiting.popleft()
        if not self._recent or impression.time > self._recent[-1][1]:
            self._recent.append((impression.origin.offset, impression.time + self._window / 8))
        return impression

    def _is_late(self, impression: Held[Impression, Origin]) -> bool:
        return impression.time - self._window <= self._marks.horizon

    def _close(
        self, impression: Held[Impression, Origin], clicks_through: float
    ) -> Observation | None:
        if self._is_late(impression):
            self._drop(impression, "late_impression", "its clicks may be gone already")
            return None
        silent = self._is_silent(impression, clicks_through)
        if observation := self._join.close(impression):
            self._marks.silence.count(bool(observation.clicked))
            if silent:
                self._drop(impression, "clicks_silent", "clicks had stopped arriving")
                return None
        return observation

    def _drop(self, impression: Held[Impression, Origin], reason: str, why: str) -> None:
        detail = f"impression {impression.event.request_id!r} was not learned: {why}"
        self._join.rejects.append(Reject(reason, detail, impression.origin))

    def _is_silent(self, impression: Held[Impression, Origin], clicks_through: float) -> bool:
        """Whether an impression is part of a run with no click that is too long for chance."""
        if self._join.is_clicked(impression):
            self._run_ahead = 0
            return False
        if self._run_ahead:
            self._run_ahead -= 1
        else:
            # Only those count that have had half a window in which to be clicked.
            until = inf if self.stalled_s else clicks_through - self._window / 2
            self._run_ahead = self._unclicked(takewhile(lambda i: i.time < until, self.waiting))
            silence = self._marks.silence
            self._in_outage = silence.run + 1 + self._run_ahead >= silence.limit
        return self._in_outage

    def _unclicked(self, impressions: Iterable[Held[Impression, Origin]]) -> int:
        run = takewhile(lambda impression: not self._join.is_clicked(impression), impressions)
        return sum(1 for _ in islice(run, self._marks.silence.limit))

    def _wait_for_clicks(self, since: float) -> None:
        if since < self._anchor - self._window:  # the stamp that it started from was pulled back
            self._clicks.stop_drifting()
        self._anchor = since
        if not self._clicks.idle_s or self._replaying:
            return
        silence = self._marks.silence
        run = self._unclicked(reversed(self.waiting))
        if run + silence.run * (run == len(self.waiting)) >= silence.limit:
            self.stalled_s += self._clicks.idle_s
            if self.stalled_s <= self._max_stall:
                return
        else:
            self.stalled_s = 0
        if not self._must_look_ahead() or self._impressions.kept_up:
            self._clicks.drift(since)

    def _must_look_ahead(self) -> bool:
        """No clicks are coming, and only later impressions can tell a lull from an outage."""
        unseen = self._impressions.clock <= self.waiting[0].time + self._window
        return bool(self._clicks.idle_s) and unseen and not self.stalled_s

    def _trust_clicks_from(self, time: float) -> None:
        if self._clicks_lost:
            self._clicks_lost = False
            self._marks.horizon = max(self._marks.horizon, time)

    def _let_go(self, now: float) -> None:
        """An impression may come a window late, and claim clicks from a window before that."""
        upcoming = [impression.time for impression in islice(self.waiting, _LOOKAHEAD)]
        self._progress = max(self._progress, min([self._impressions.clock, *upcoming]))
        reached = self._progress if self.waiting else self._impressions.frontier(now)
        newest_expired = self._join.expire(reached - 2 * self._window)
        horizon = max(newest_expired, self._progress - 2 * self._window)
        self._marks.horizon = max(self._marks.horizon, horizon)
        self._join.forget(self._progress - 3 * self._window)
        while self._recent and self._recent[0][1] < self._progress - 3 * self._window:
            self._recent.popleft()

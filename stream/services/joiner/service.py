"""The joiner: impressions, clicks and responses in, stamped observations out."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from stream import events
from stream.core.join import Reject, hold
from stream.core.join.windows import INPUTS, Windows
from stream.core.observation import Observation
from stream.errors import BadMessage
from stream.kafka import topics
from stream.kafka.transport import Commit, Partition, Record, Unreachable
from stream.services.dead_letters import DeadLetters
from stream.services.joiner import recovery
from stream.services.loop import Context, Service
from stream.services.metrics import FewLabels, JoinerMetrics
from stream.wire import observations

log = logging.getLogger(__name__)

_FLUSH_CAROUSELS = 1000
_LEAST_OUTAGE_S = 4
_RECONNECT_S = 30  # that producers are given after an outage, to send what they kept
_COUNTED_SLOTS = 50  # deeper slots get no series of their own


@dataclass
class _Task:
    """One partition number of all the inputs."""

    number: int
    inputs: dict[str, Partition]
    windows: Windows[Record]
    buffer: list[tuple[int, Observation]] = field(default_factory=list)
    paused: set[str] = field(default_factory=set)


class Joiner(Service):
    """Joins the partitions that its consumer group gives it."""

    metrics: JoinerMetrics

    def __init__(self, context: Context, resync: bool = False) -> None:
        settings = context.settings
        roles = [*INPUTS, "observations", "dead_letters"]
        self.topics = topics.require(context.broker, settings.topics, roles)
        self.reader = context.broker.reader(settings.topics.group("joiner"), strict=True)
        self.metrics = JoinerMetrics()
        self.commit_interval = settings.join.flush_interval
        self.ready = False
        self._context = context
        self._resync = resync
        self._roles = {settings.topics.name(role): role for role in INPUTS}
        self._inputs = {role: self.topics[name] for name, role in self._roles.items()}
        self._dead_letters = DeadLetters(context, self.metrics)
        self._tasks: dict[int, _Task] = {}
        self._check_interval = min(0.25, settings.join.window / 4)
        self._checked_at = self._settled_at = -inf
        self._answered_at = inf  # when the broker last did
        self._stalled = False
        self._misplaced: Counter[str] = Counter()
        self._policy_label, self._variant_label = FewLabels(), FewLabels()

    def start(self, leaving: Callable[[], None]) -> None:
        self.reader.subscribe(list(self._roles), self, leaving)

    def assigned(self, partitions: Sequence[Partition]) -> Mapping[Partition, int]:
        groups = {
            number: {role: Partition(name, number) for name, role in self._roles.items()}
            for number in sorted({partition.number for partition in partitions})
        }
        everything = [partition for inputs in groups.values() for partition in inputs.values()]
        found = recovery.Offsets.fetch(self.reader, everything)
        join = self._context.settings.join
        horizon_now = self._context.clock() - join.window
        starts: dict[Partition, int] = {}
        self._tasks = {}
        for number, inputs in groups.items():
            resume = recovery.resume(inputs, self._inputs, found, self._resync, horizon_now)
            self._tasks[number] = _Task(number, inputs, Windows(join, *resume))
            starts |= {inputs[role]: offset for role, offset in resume.starts.items()}
        log.info("Joining partitions %s.", list(groups))
        self.ready = True
        return starts

    def revoked(self) -> None:
        self._tasks = {}  # whoever comes next rebuilds it all, as after a crash

    def step(self, records: Sequence[Record], now: float) -> None:
        for record in records:
            self._read(record, now)
        for topic, count in Counter(record.topic for record in records).items():
            self.metrics.events.labels(self._roles[topic]).inc(count)
        if self._tasks and abs(now - self._checked_at) >= self._check_interval:
            self._check(now)
        for task in self._tasks.values():
            closed, rejects = task.windows.advance(now)
            task.buffer += closed
            for reject in rejects:
                self._reject(reject)
            if len(task.buffer) >= _FLUSH_CAROUSELS:
                self._emit(task)
            task.paused = set(task.windows.ahead(task.paused))
        self.reader.pause([task.inputs[r] for task in self._tasks.values() for r in task.paused])

    def flush(self, final: bool) -> Mapping[Partition, Commit]:
        commits: dict[Partition, Commit] = {}
        for task in self._tasks.values():
            self._emit(task)
            if state := task.windows.recovery():
                commits |= recovery.commits(task.inputs, self._inputs, *state)
        self._show_state()
        return commits

    def close(self) -> None:
        self.reader.close()

    def _read(self, record: Record, now: float) -> None:
        role, windows = self._roles[record.topic], self._tasks[record.partition].windows
        windows.watermarks[role].position = record.offset + 1
        data = record.value or b""
        record.key = record.headers = None  # a record is held only for the sake of a dead letter
        try:
            if role == "impressions":
                shown = events.decode(data, events.Impression, self.metrics.ignore)
                self._note_place(role, shown.request_id, record)
                windows.add_impression(hold(shown, _time(shown, record), record), now)
            elif role == "clicks":
                click = events.decode(data, events.Click, self.metrics.ignore)
                self._note_place(role, click.request_id, record)
                windows.add_click(hold(click, _time(click, record), record), now)
            else:
                response = events.decode(data, events.Response)
                record.value = None
                windows.add_response(hold(response, _time(response, record), record), now)
        except BadMessage as error:
            if not windows.is_repeat(role, record.offset):
                self._dead_letters.send(record, error.reason, error.detail)

    def _note_place(self, role: str, request_id: str, record: Record) -> None:
        if topics.home_partition(request_id, self._inputs[role].partitions) != record.partition:
            self._misplaced[role] += 1
            self.metrics.misplaced.labels(role).inc()

    def _reject(self, reject: Reject[Record]) -> None:
        reason, detail, record = reject
        if reason == "no_impression" and self._misplaced:
            # Any partitioner will do if all producers share it, so only a failed join is reported.
            click = events.decode(record.value or b"", events.Click)
            home = topics.home_partition(click.request_id, self._inputs["clicks"].partitions)
            if home != record.partition or self._misplaced["impressions"]:
                culprit = "this click" if home != record.partition else "some impressions"
                reason = "misplaced"
                detail += (
                    f" on partition {record.partition}; another partitioner than murmur2 placed "
                    f"{culprit}. Key every event by request_id, with partitioner=murmur2_random."
                )
        self._dead_letters.send(record, reason, detail)

    def _check(self, now: float) -> None:
        positions = self.reader.positions()
        try:
            ends = self.reader.ends(positions)
        except Unreachable as error:
            log.warning("%s No window closes until it does.", error)
            ends = {}
        window = self._context.settings.join.window
        if now - self._answered_at > max(window / 2, _LEAST_OUTAGE_S):
            self._settled_at = now + min(window / 2, _RECONNECT_S)
        self._answered_at = now if ends else min(self._answered_at, now)
        for task in self._tasks.values():
            for role, watermark in task.windows.watermarks.items():
                watermark.position = max(watermark.position, positions[task.inputs[role]])
            by_role = {role: ends[partition] for role, partition in task.inputs.items() if ends}
            task.windows.check(by_role or None, now, unsettled=now < self._settled_at)
        self._checked_at = now

    def _emit(self, task: _Task) -> None:
        if not task.buffer:
            return
        offsets, rows = zip(*task.buffer, strict=True)
        stamped = observations.Stamped(self._inputs["impressions"].id, task.number, offsets, rows)
        topic = self._context.settings.topics.name("observations")
        for record in observations.encode(stamped):
            self._context.writer.send(topic, record, partition=task.number)
        self._count(rows)
        task.buffer = []

    def _count(self, rows: Sequence[Observation]) -> None:
        shapes = Counter((row.policy, row.variant, row.prefix, (*row.clicked,)) for row in rows)
        for (policy, variant, prefix, clicked), count in shapes.items():
            by = self._policy_label(policy), self._variant_label(variant)
            self.metrics.carousels.labels(*by).inc(count)
            self.metrics.clicked.labels(*by).inc(count * bool(clicked))
            for slot in range(min(prefix, _COUNTED_SLOTS)):
                self.metrics.slots.labels(slot + 1, *by).inc(count)
                self.metrics.slot_clicks.labels(slot + 1, *by).inc(count * (slot in clicked))

    def _show_state(self) -> None:
        windows = [task.windows for task in self._tasks.values()]
        due_at = self._context.clock() - self._context.settings.join.window
        delays = [due_at - each.waiting[0].time for each in windows if each.waiting]
        self.metrics.waiting.set(sum(len(each.waiting) for each in windows))
        stalled_s = max((each.stalled_s for each in windows), default=0)
        if stalled_s and not self._stalled:
            log.warning(
                "Impressions go on but clicks have stopped. Holding them until clicks come."
            )
        self._stalled = bool(stalled_s)
        self.metrics.stall.set(stalled_s)
        self.metrics.delay.set(max([0, *delays]))


def _time(event: events.Impression | events.Click | events.Response, record: Record) -> float:
    return record.time if event.timestamp is None else events.seconds(event.timestamp)

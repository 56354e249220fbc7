"""A Kafka cluster in memory, with a clock of its own, that can fail at every boundary."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import count

from stream.errors import CarouselError
from stream.kafka.transport import (
    OffsetsLost,
    Partition,
    Record,
    Topic,
    TopicLayout,
    TransactionFailed,
    Unreachable,
)

MARKER = object()  # the value of what takes an offset and is no record: a commit, or an aborted one


class Crash(BaseException):
    """The process is gone, as by kill -9."""


@dataclass
class Log:
    """One partition's records."""

    beginning: int = 0
    entries: list = field(default_factory=list)  # (time, key, value, headers)


@dataclass
class Group:
    """A consumer group's members and commits."""

    members: list = field(default_factory=list)
    generation: int = 0
    commits: dict = field(default_factory=dict)


class Cluster:
    """The topics, the groups and the clock that all connections share."""

    def __init__(self, random):
        self.random = random
        self.now = 1_700_000_000.0
        self.topics = {}  # name: (id, logs)
        self.groups = defaultdict(Group)
        self.lagging = set()  # partitions whose records reach no reader for now
        self.down = False
        self.crash_chance = self.failure_chance = 0  # at a boundary; of a delivery
        self.epochs = Counter()  # by transactional id
        self.crashes = 0
        self.atomic = True  # whether transactions are
        self.configs = {}  # by topic
        self._ids = count()

    def create(self, name, partitions):
        """Or make again, which as in Kafka drops the topic's commits."""
        self.topics[name] = (f"id-{next(self._ids)}", [Log() for _ in range(partitions)])
        for group in self.groups.values():
            group.commits = {p: c for p, c in group.commits.items() if p.topic != name}

    def logs(self, name):
        return self.topics[name][1]

    def log(self, partition):
        return self.logs(partition.topic)[partition.number]

    def append(self, topic, partition, value, key=None, headers=None):
        self.logs(topic)[partition].entries.append((self.now, key, value, headers))

    def values(self, topic):
        entries = (entry for log in self.logs(topic) for entry in log.entries[log.beginning :])
        return [entry[2] for entry in entries if entry[2] is not MARKER]


class Connection:
    """One process's broker."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.readers, self.writers = [], []

    def boundary(self):
        if self.cluster.random.random() < self.cluster.crash_chance:
            self.cluster.crashes += 1
            raise Crash

    def ask(self):
        self.boundary()
        if self.cluster.down:
            raise Unreachable("The broker is down.")

    def describe(self, topics):
        self.ask()
        found = {name: self.cluster.topics[name] for name in topics if name in self.cluster.topics}
        return {name: Topic(id_, len(logs)) for name, (id_, logs) in found.items()}

    def layouts(self, topics):
        found = self.describe(topics).items()
        return {n: TopicLayout(t.partitions, 1, self.cluster.configs.get(n, {})) for n, t in found}

    def create(self, plans):
        for name in plans.keys() - self.describe(plans).keys():
            self.cluster.create(name, plans[name].partitions)

    def transactor(self, name):
        self.ask()
        return Transactor(self, name)

    def reader(self, group, *, strict=False, follower=False):
        self.readers.append(Reader(self, self.cluster.groups[group], strict))
        return self.readers[-1]

    def writer(self, *, best_effort=False):
        self.writers.append(Writer(self))
        return self.writers[-1]

    def sever(self):
        for writer in self.writers:
            writer.land_some()
        for reader in self.readers:
            reader.close()


class Writer:
    """A producer, whose records are queued until they are delivered."""

    def __init__(self, connection):
        self._connection, self._cluster = connection, connection.cluster
        self._queues = defaultdict(list)
        self._failed = False

    def send(self, topic, value, key=None, partition=-1, headers=None):
        self._connection.boundary()
        if self._cluster.random.random() < 0.1:
            self.land_some()
        self._queues[topic, max(partition, 0)].append((value, key, headers))

    def flush(self, timeout):
        self._connection.boundary()
        if (
            any(self._queues.values())
            and self._cluster.random.random() < self._cluster.failure_chance
        ):
            self.land_some()
            self._failed = True
        if self._failed:
            raise CarouselError("A record was not delivered.")
        self._land(len)
        self._connection.boundary()
        return True

    def land_some(self):
        self._land(lambda queue: self._cluster.random.randint(0, len(queue)))

    def _land(self, how_many):
        for place, queue in self._queues.items():
            landing = 0 if self._failed else how_many(queue)
            for record in queue[:landing]:
                self._cluster.append(*place, *record)
            del queue[:landing]


class Transactor:
    """A transactional producer, which fences earlier ones of its name."""

    def __init__(self, connection, name):
        self._connection, self._cluster, self._name = connection, connection.cluster, name
        self._cluster.epochs[name] += 1
        self._epoch = self._cluster.epochs[name]

    def write(self, records):
        cluster = self._cluster
        self._connection.boundary()
        if cluster.down or (cluster.atomic and self._epoch != cluster.epochs[self._name]):
            raise TransactionFailed("The producer was fenced, or the broker is down.")
        fails = cluster.random.random() < cluster.failure_chance
        aborted = fails and cluster.atomic and cluster.random.random() < 0.5
        for topic, partition, value in records:
            assert len(value) < 1_000_000
            if not cluster.atomic:
                self._connection.boundary()
            cluster.append(topic, max(partition, 0), MARKER if aborted else value)
        for topic, partition in dict.fromkeys(record[:2] for record in records):
            cluster.append(topic, max(partition, 0), MARKER)
        if fails:  # committed or not, the producer cannot tell
            raise TransactionFailed("The commit timed out.")
        self._connection.boundary()

    def close(self):
        pass


class Reader:
    """A consumer, alone or in a group."""

    def __init__(self, connection, group, strict):
        self._connection, self._cluster = connection, connection.cluster
        self._group, self._strict = group, strict
        self._positions, self._paused = {}, set()
        self._member = self._generation = None
        self._zombie_polls = 0

    def subscribe(self, topics, member, leaving):
        self._topics, self._member, self._leaving = topics, member, leaving
        self._join()

    def evict(self, polls):
        """The group moves on without this member, which notices only after so many polls."""
        self.close()
        self._zombie_polls = polls

    def assign(self, starts):
        self._positions, self._paused = dict(starts), set()

    def poll(self, timeout):
        self._connection.boundary()
        if self._cluster.down:
            return []
        if self._zombie_polls:
            self._zombie_polls -= 1
        elif self._member and self._generation != self._group.generation:
            self._rebalance()
            return []
        random, records = self._cluster.random, []
        for partition in random.sample(list(self._positions), len(self._positions)):
            if partition not in self._paused and partition not in self._cluster.lagging:
                records += self._fetch(partition, random.choice([0, 1, 5, 1000, 1000]))
        return records

    def positions(self):
        return dict(self._positions)

    def beginnings(self, partitions):
        self._connection.ask()
        return {p: self._cluster.log(p).beginning for p in partitions}

    def ends(self, partitions):
        self._connection.ask()
        return {p: len(self._cluster.log(p).entries) for p in partitions}

    def offsets_at(self, partitions, when):
        self._connection.ask()
        logs = {p: self._cluster.log(p) for p in partitions}
        older = {p: sum(entry[0] < when for entry in log.entries) for p, log in logs.items()}
        return {p: max(older[p], log.beginning) for p, log in logs.items()}

    def lags(self):
        return {p: len(self._cluster.log(p).entries) - at for p, at in self._positions.items()}

    def pause(self, partitions):
        self._paused = set(partitions)

    def committed(self, partitions):
        self._connection.ask()
        return {p: self._group.commits[p] for p in partitions if p in self._group.commits}

    def commit(self, commits):
        self._connection.boundary()
        assert all(len(commit.metadata) <= 4096 for commit in commits.values())
        # Kafka would refuse a zombie's commit. Taking it is the harder test of the services.
        if not self._cluster.down:
            self._group.commits |= commits
        self._connection.boundary()

    def close(self):
        if self in self._group.members:
            self._group.members.remove(self)
            self._group.generation += 1

    def _join(self):
        if self not in self._group.members:
            self._group.members.append(self)
            self._group.generation += 1

    def _rebalance(self):
        if self._generation is not None:
            if self in self._group.members:
                self._leaving()
            self._member.revoked()
        self._join()
        members, self._generation = self._group.members, self._group.generation
        numbers = range(members.index(self), len(self._cluster.logs(self._topics[0])), len(members))
        self.assign(self._member.assigned([Partition(t, n) for t in self._topics for n in numbers]))

    def _fetch(self, partition, most):
        log, start = self._cluster.log(partition), self._positions[partition]
        if not log.beginning <= start <= len(log.entries):
            if self._strict:
                raise OffsetsLost(partition)
            start = log.beginning
        entries = log.entries[start : start + most]
        self._positions[partition] = start + len(entries)
        return [
            Record(*partition, start + n, *entry)
            for n, entry in enumerate(entries)
            if entry[2] is not MARKER
        ]

"""One Kafka broker or three, and what they say of their partitions."""

from contextlib import suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.broker.jvm import JvmBroker
from tests.faults.app import CLIENT
from tests.waiting import free_ports, wait_for

REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    "transaction.state.log.num.partitions": 3,
    "leader.imbalance.check.interval.seconds": 10,
}


class Cluster:
    """Starts and stops the brokers, and waits on the state of their partitions."""

    def __init__(self, folder, size):
        controllers = free_ports(size) if size > 1 else None
        self.brokers = []
        for node in range(1, size + 1):
            (home := Path(folder, f"broker-{node}")).mkdir()
            properties = REPLICATED if size > 1 else {}
            self.brokers.append(JvmBroker(home, node, controllers, **properties))
        self.address = ",".join(broker.address for broker in self.brokers)

    def __enter__(self):
        try:
            for broker in self.brokers:
                broker.start(wait=False)
            for broker in self.brokers:
                broker.wait_until_up()
            self.wait_until_whole()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()

    def leader(self, topic):
        partitions = wait_for(self._metadata, "metadata").topics[topic].partitions
        return self.brokers[partitions[0].leader - 1]

    def coordinator(self, group):
        admin = self._admin()
        node = admin.describe_consumer_groups([group])[group].result().coordinator
        return self.brokers[node.id - 1]

    def wait_until_leaders_have_left(self, broker):
        self._wait_for(lambda p: p.leader not in (-1, broker.node), "new leaders")

    def wait_until_whole(self):
        self._wait_for(lambda p: p.leader > 0 and len(p.isrs) == len(p.replicas), "all replicas")

    def _wait_for(self, is_well, what):
        admin = self._admin()

        def well():
            found = self._metadata(admin)
            return found and all(
                is_well(p) for t in found.topics.values() for p in t.partitions.values()
            )

        wait_for(well, what, timeout=240, longest_sleep=0.05)  # pauses are timed from its end

    def _admin(self):
        alive = [broker.address for broker in self.brokers if broker.process.poll() is None]
        return AdminClient(CLIENT | {"bootstrap.servers": ",".join(alive)})

    def _metadata(self, admin=None):
        with suppress(KafkaException):
            return (admin or self._admin()).list_topics(timeout=1)
        return None

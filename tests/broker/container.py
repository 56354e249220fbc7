"""Kafka in a Docker container, published on loopback."""

from contextlib import contextmanager, suppress

import docker
from testcontainers.community.kafka import KafkaContainer
from testcontainers.core.config import testcontainers_config

IMAGE = "confluentinc/cp-kafka:7.9.0"
PROPERTIES = {
    "KAFKA_AUTO_CREATE_TOPICS_ENABLE": "false",
    "KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS": "1000",
    "KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR": "1",
    "KAFKA_TRANSACTION_STATE_LOG_MIN_ISR": "1",
    "KAFKA_TRANSACTION_STATE_LOG_NUM_PARTITIONS": "1",
}


def available():
    with suppress(docker.errors.DockerException, OSError):
        return docker.from_env(timeout=5).ping()
    return False


@contextmanager
def running():
    """Yield the broker's address."""
    testcontainers_config.ryuk_disabled = True  # that cleaner would listen on every interface
    container = KafkaContainer(IMAGE).with_kraft().with_envs(**PROPERTIES)
    # with_bind_ports takes no address, but `ports` goes to the Docker client as it is.
    container.ports[str(container.port)] = ("127.0.0.1", None)
    try:
        yield container.start(timeout=180).get_bootstrap_server()
    finally:
        container.stop()

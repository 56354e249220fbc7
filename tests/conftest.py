"""Fixtures for the tests that need real Apache Kafka."""

import os

import pytest

from tests.broker import jvm
from tests.broker.deployment import Deployment
from tests.needs import missing


@pytest.fixture(scope="session")
def jvm_broker(tmp_path_factory):
    """A broker of our own, for the tests that need its SASL listener or its jars."""
    if not jvm.available():
        missing("Java 17 and Maven, to run Apache Kafka")
    with jvm.JvmBroker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture(scope="session")
def kafka(request):
    """The address of a real broker. The embedded one never stands in for it."""
    if address := os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS"):
        yield address
        return
    from tests.broker import container  # whose libraries take a second to import

    if container.available():
        with container.running() as address:
            yield address
    elif jvm.available():
        yield request.getfixturevalue("jvm_broker").address
    else:
        missing("Apache Kafka: TEST_KAFKA_BOOTSTRAP_SERVERS, or Docker, or Java 17 and Maven")


@pytest.fixture
def deployment(kafka, tmp_path):
    """Fresh topics, and a way to run commands and services on them."""
    with Deployment(kafka, tmp_path) as fresh:
        yield fresh.init()

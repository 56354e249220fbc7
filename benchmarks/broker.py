"""The Kafka broker that a benchmark runs on."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import click

from tests.broker import jvm

bootstrap_option = click.option(
    "--bootstrap-servers", help="A broker to spare. Without one, it starts Kafka itself."
)


@contextmanager
def broker(given: str | None) -> Iterator[str]:
    """Yield the address given, or else that of a new broker on loopback."""
    if given:
        yield given
    elif not jvm.available():
        raise click.UsageError(
            "Install Java 17 and Maven to run Kafka, or give --bootstrap-servers."
        )
    else:
        with TemporaryDirectory() as folder, jvm.JvmBroker(folder) as started:
            yield started.address

"""What testcontainers asks of Docker for our broker. A mock takes the engine's place."""

from unittest.mock import patch

from docker.utils import convert_port_bindings
from testcontainers.core.config import ConnectionMode

from tests.broker import container


def test_broker_is_published_on_loopback_alone_and_removed_afterwards():
    with patch("testcontainers.core.container.DockerClient") as client:
        engine = client.return_value
        engine.host.return_value, engine.port.return_value = "localhost", "32768"
        engine.get_connection_mode.return_value = ConnectionMode.docker_host
        created = engine.create.return_value
        created.status = "running"
        created.logs.return_value = b"Kafka Server started"

        with container.running() as address:
            assert address == "localhost:32768"

    engine.create.assert_called_once()
    assert convert_port_bindings(engine.create.call_args.kwargs["ports"]) == {
        "9093/tcp": [{"HostIp": "127.0.0.1", "HostPort": ""}]
    }
    created.remove.assert_called_once()

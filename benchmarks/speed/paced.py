"""Sends HTTP requests at a steady rate, which wrk cannot."""

import selectors
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import httptools
import numpy as np

from stream.batch import Floats

_CONNECTIONS = 64
_PATIENCE_S = 60


class _Connection:
    """Carries one request at a time."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.parser = httptools.HttpResponseParser(self)
        self.number, self.complete = 0, False

    def on_message_complete(self) -> None:
        self.complete = True


def paced(
    port: int,
    key: str,
    bodies: Sequence[bytes],
    rate: int,
    seconds: int,
    each_second: Callable[[], None],
) -> tuple[Floats, Floats]:
    """Return when each request was due, and the milliseconds from then until its answer was read.

    Counting from then, a stall here or there delays every request that falls in it.
    """
    head = f"POST /v1/rank HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n".encode()
    requests = [head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body) for body in bodies]
    due = (np.arange(-rate, rate * seconds) / rate).tolist()  # with a second to settle in
    waits: dict[int, float] = {}
    with ExitStack() as stack:
        selector = stack.enter_context(selectors.SelectSelector())  # epoll rounds to milliseconds
        # They take turns, because the server closes one that stays idle.
        free = deque(_Connection(port) for _ in range(_CONNECTIONS))
        for connection in free:
            stack.enter_context(connection.socket)
        start, sent = time.monotonic() + 1, 0
        while len(waits) < len(due):
            now = time.monotonic() - start
            assert now < seconds + _PATIENCE_S, "some requests were never answered"
            while free and sent < len(due) and due[sent] <= now:
                if sent and sent % rate == 0:
                    each_second()
                (connection := free.popleft()).number = sent
                connection.socket.sendall(requests[sent % len(requests)])
                selector.register(connection.socket, selectors.EVENT_READ, connection)
                sent += 1
            pause = due[sent] - (time.monotonic() - start) if free and sent < len(due) else 1
            for ready, _ in selector.select(max(pause, 0)):
                connection = ready.data
                received = connection.socket.recv(1 << 16)
                assert received, "the server closed a connection"
                connection.parser.feed_data(received)
                if connection.complete:
                    assert connection.parser.get_status_code() == 200
                    waits[connection.number] = time.monotonic() - start - due[connection.number]
                    connection.complete = False
                    selector.unregister(connection.socket)
                    free.append(connection)
    return np.array(due[rate:]), 1000 * np.array([waits[n] for n in range(rate, len(due))])

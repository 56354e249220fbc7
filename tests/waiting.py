"""Waiting for a condition, and never for a time."""

import os
import signal
import socket
import time
from contextlib import suppress
from itertools import islice
from random import SystemRandom


def wait_for(condition, what, timeout=120, longest_sleep=0.5):
    """The condition's first true value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < timeout, f"gave up waiting for {what}"
        # Ever more slowly, as asking takes the processor from what is being waited for.
        time.sleep(min(0.05 + waited / 10, longest_sleep))
    return value


def freeze(popen):
    """Stop a child, and wait for that: on a busy machine its threads run on for a while."""
    popen.send_signal(signal.SIGSTOP)
    os.waitid(os.P_PID, popen.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)


def free_ports(count):
    """Ports below those that the system hands out, so that no `bind` to port 0 takes one first."""
    ports = SystemRandom().sample(range(10_000, 32_000), 100 + count)
    return list(islice(filter(_is_free, ports), count))


def _is_free(port):
    with suppress(OSError), socket.create_server(("127.0.0.1", port)):
        return True
    return False


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

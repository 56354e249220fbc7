"""The joiner's speed, memory, disk and time to take over, with many carousels within its horizon.

One joiner process runs on a Kafka broker of the benchmark's own. The events are synthetic, and a
day of them is sent as fast as the joiner keeps up.
"""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack
from random import Random
from tempfile import TemporaryDirectory

import click

from stream.cli.options import stderr
from stream.kafka.transport import deliver
from tests.broker.deployment import Deployment, Process
from tests.broker.jvm import JvmBroker
from tests.waiting import wait_for

_PARTITIONS = 6
_ITEMS, _SLOTS = 5000, 12
_CLICKED_EVERY = 20  # carousels
_LATE_EVERY = 10  # clicks, of which one comes for a carousel from any time before
_BATCH = 5000
_AHEAD = 40_000  # carousels sent and not yet joined
_EXPECTED_RATE = 2500  # carousels a second at the least, from which the horizon is set


class Events:
    """Responses with features, impressions of ids alone, and clicks."""

    def __init__(self, features: int) -> None:
        self._random = random = Random(0)
        self._kinds = []
        for user in range(4096):
            items = [f"item-{n}" for n in random.sample(range(_ITEMS), _SLOTS)]
            values = [round(random.gauss(0, 1), 6) for _ in range(features)]
            answer = {"user_id": f"user-{user}", "items": items, "features": values}
            answer |= {"policy": "logistic-ts", "model_version": 1}
            messages = answer, {"items": items}, {"item_id": items[user % 5]}
            self._kinds.append([json.dumps(message).encode()[1:] for message in messages])

    def of(self, number: int) -> Iterator[tuple[str, bytes, bytes]]:
        """Return the topic, key and value of each event that is sent with a carousel."""
        yield "responses", *self._message(number, 0)
        yield "impressions", *self._message(number, 1)
        if number % _CLICKED_EVERY == 0:
            late = number // _CLICKED_EVERY % _LATE_EVERY == 1
            yield "clicks", *self._message(self._random.randrange(number) if late else number, 2)

    def _message(self, number: int, kind: int) -> tuple[bytes, bytes]:
        key = b"%032x" % (number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)
        rest = self._kinds[number % len(self._kinds)][kind]
        return key, b'{"request_id":"%b","timestamp":"2026-01-01T00:00:00.123456Z",%b' % (key, rest)


def _send(deployment: Deployment, joiner: Process, events: Events, numbers: range) -> float:
    """Send carousels and wait until they are joined. Return the joiner's highest memory, in MB."""
    topics = {role: deployment.topic(role) for role in ("responses", "impressions", "clicks")}
    peak = 0.0

    def joined(count: int) -> bool:
        nonlocal peak
        peak = max(peak, joiner.metric("process_resident_memory_bytes") / 1e6)
        return joiner.metric("carousel_carousels_total") >= count or bool(time.sleep(0.5))

    for start in numbers[::_BATCH]:
        for number in range(start, min(start + _BATCH, numbers.stop)):
            for role, key, value in events.of(number):
                deployment.writer.send(topics[role], value, key)
        deliver(deployment.writer)
        if start % (_AHEAD // 2) == 0:
            wait_for(lambda: joined(start - _AHEAD), "the joiner")  # noqa: B023
    wait_for(lambda: joined(numbers.stop), "the joiner")
    return peak


def _work(joiner: Process) -> tuple[float, float]:
    return joiner.metric("carousel_events_total"), joiner.metric("process_cpu_seconds_total")


@click.command(help=__doc__)
@click.option("--carousels", default=10_000_000, show_default=True)
@click.option("--features", default=16, show_default=True)
@click.option("--steps", default=5, show_default=True, help="Rows of the table.")
def main(carousels: int, features: int, steps: int) -> None:
    settings = {
        "topics.partitions": _PARTITIONS,
        "join.wait": 1,
        "join.window": 60,
        "join.horizon": 120 + carousels / _EXPECTED_RATE,
        "kafka.linger.ms": 20,
    }
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        broker = stack.enter_context(JvmBroker(folder))
        deployment = stack.enter_context(Deployment(broker.address, folder, settings)).init()
        deployment.flags.pop("kafka.linger.ms")  # which is for the benchmark's own producer
        joiner, events, began = deployment.start("joiner").ready(), Events(features), time.time()
        print("| carousels | events a CPU-second | memory, MB | disk, MB |\n|---:|---:|---:|---:|")
        for step in range(steps):
            numbers = range(carousels * step // steps, carousels * (step + 1) // steps)
            read, spent = _work(joiner)
            memory = _send(deployment, joiner, events, numbers)
            read, spent = (
                now - then for now, then in zip(_work(joiner), (read, spent), strict=True)
            )
            disk = joiner.metric("carousel_join_index_bytes") / 1e6
            print(
                f"| {numbers.stop:,} | {read / spent:,.0f} | {memory:,.0f} | {disk:,.0f} |",
                flush=True,
            )
        if time.time() - began > settings["join.horizon"]:
            stderr.print("This machine was so slow that the first carousels have expired.")

        joiner.stop()
        began, successor = time.time(), deployment.start("joiner")
        wait_for(lambda: successor.is_ready() or time.sleep(0.5), "the takeover", timeout=3600)
        seconds, memory = time.time() - began, successor.metric("process_resident_memory_bytes")
        print(
            f"\nA new joiner took all {_PARTITIONS} partitions over in {seconds:.0f} s "
            f"({_work(successor)[1]:.0f} CPU-s), which is {seconds / _PARTITIONS:.1f} s each, "
            f"and then had {memory / 1e6:,.0f} MB."
        )


if __name__ == "__main__":
    main()

"""Steady traffic with a known answer. It shares no code with the product."""

import json
import time
from collections import Counter
from random import Random
from threading import Event, Thread

from confluent_kafka import Producer

ITEMS = [f"item-{n}" for n in range(300)]
SLOTS, VISIBLE = 12, 3
BATCH = 10  # carousels


class Traffic(Thread):
    """Flows inside a `with` block. Kafka has each click before its impression is sent."""

    def __init__(self, address, topic):
        super().__init__(daemon=True)
        self._topic, self._random, self._ending = topic, Random(0), Event()
        self._producer = Producer(
            {
                "bootstrap.servers": address,
                "partitioner": "murmur2_random",
                "enable.idempotence": True,
                "on_delivery": lambda error, _: error and self._failures.append(error),
            }
        )
        self._failures, self._finished = [], False
        self.rows, self.clicks = Counter(), Counter()  # the known answer, by item
        self.requests = []

    def run(self):
        while not self._ending.wait(0.1):
            name = f"batch-{len(self.requests)}"
            carousels = [self._carousel(f"{name}-{n}") for n in range(BATCH)]
            self._send("clicks", [click for _, clicks in carousels for click in clicks])
            self._send("impressions", [impression for impression, _ in carousels])
            self._send("requests", [{"request_id": name, "user_id": "u", "features": [0.5, 1.0]}])
            self.requests.append(name)
        self._finished = True

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self.join()
        assert self._finished and not self._failures, self._failures

    def _carousel(self, name):
        random = self._random
        items = random.sample(ITEMS, SLOTS)
        slots = random.sample(range(SLOTS), random.choice([0, 1, 1, 2]))
        self.rows.update(items[: max([VISIBLE - 1, *slots]) + 1])
        self.clicks.update(items[slot] for slot in slots)
        event = {"request_id": name, "timestamp": time.time()}
        user = {"user_id": f"u{random.randrange(100)}", "features": [random.random(), 1.0]}
        return event | user | {"items": items}, [event | {"item_id": items[s]} for s in slots]

    def _send(self, role, messages):
        for message in messages:
            self._producer.produce(self._topic(role), json.dumps(message), message["request_id"])
        self._producer.flush()

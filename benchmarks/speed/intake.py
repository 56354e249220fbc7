"""The CPU that a running ranker takes for a large catalogue, beside that of a restart.

Also how long the first filter takes after an item has changed. Prints JSON.
"""

import json
import time
from random import Random
from tempfile import TemporaryDirectory

import click

from benchmarks.broker import bootstrap_option, broker
from tests.broker.deployment import Deployment, Process
from tests.http.api import KEYS, Api

_SURFACES = {
    "home": {"rules": {"max_per": {"category": 2}}},
    "cheap": {"rules": {"filter": {"price": {"max": 50}}}},
    "gifts": {"rules": {"filter": {"tags": "t1"}, "boost": [{"where": {"brand": "b1"}, "by": 2}]}},
}
_FILTER = {"category": ["c1", "c2"], "tags": {"not": "t2"}, "title": {"not": "Item 1"}}
_BATCH = 10_000  # items that are sent at a time
_CPU = "process_cpu_seconds_total"


@click.command(help=__doc__)
@bootstrap_option
@click.option("--items", default=100_000, show_default=True)
@click.option("--updater", is_flag=True, help="Also run an updater, whose snapshots come too.")
def main(bootstrap_servers: str | None, items: int, updater: bool) -> None:
    settings = KEYS | {"surfaces": json.dumps(_SURFACES), "service.connect_timeout": 60}
    random = Random(0)
    catalogue = [_item(number, random) for number in range(items)]
    with (
        broker(bootstrap_servers) as address,
        TemporaryDirectory() as folder,
        Deployment(address, folder, settings) as deployment,
    ):
        deployment.init()
        if updater:
            deployment.start("updater").ready()
        api = Api.of(deployment.start("ranker", "--http", "127.0.0.1:0").ready())
        start = api.process.metric(_CPU)
        for at in range(0, items, _BATCH):
            deployment.send("items", *catalogue[at : at + _BATCH])
        _serving(api.process, items)
        running = api.process.metric(_CPU) - start

        deployment.send("items", {"item_id": "0", "active": False, "attributes": {"price": 1}})
        _serving(api.process, items - 1)
        start = time.perf_counter()
        assert api.rank(surface="home", rules={"filter": _FILTER})["items"]
        first_filter = time.perf_counter() - start

        api.process.stop()
        restart = deployment.start("ranker", "--http", "127.0.0.1:0").ready().metric(_CPU)
    figures = {"running_cpu_s": running, "restart_cpu_s": restart, "ratio": running / restart}
    figures["first_filter_ms"] = 1000 * first_filter
    print(json.dumps({name: round(figure, 2) for name, figure in figures.items()}))


def _item(number: int, random: Random) -> dict[str, object]:
    attributes = {
        "title": f"Item {number}",
        "category": f"c{random.randrange(40)}",
        "brand": f"b{random.randrange(500)}",
        "price": round(random.uniform(1, 200), 2),
        "tags": [f"t{tag}" for tag in random.sample(range(30), 3)],
    }
    return {"item_id": str(number), "active": True, "attributes": attributes}


def _serving(ranker: Process, items: int) -> None:
    """Wait for so many items. Asking takes the ranker's time, so this seldom asks."""
    while ranker.metric("carousel_active_items") != items:
        time.sleep(0.5)


if __name__ == "__main__":
    main()

"""On real Kafka, what one visitor sends leaves the services up and others' lists as they were."""

from itertools import count

import numpy as np
import pytest

from tests.waiting import wait_for

OTHERS = [f"other-{n}" for n in range(858)]
JUNK = {f"junk{n}": "x" for n in range(140)}


class Site:
    """Three services, where everyone likes `hit`, and nobody likes `dud`."""

    def __init__(self, deployment):
        deployment.flags |= {"xquad.kind": "off", "policy.exploration": 0, "policy.trial_share": 0}
        names = ["hit", "dud", "film", "game", *OTHERS]
        deployment.send("items", *({"item_id": name, "active": True} for name in names))
        self.deployment, self._ids, self._rows = deployment, count(), 0
        self.services = [deployment.start(name) for name in ("joiner", "updater", "ranker")]
        self._rng = np.random.default_rng(0)
        self.show(1000, ["hit", "dud", "film", "game"], {"hit": 0.3, "film": 0.05, "game": 0.05})

    def show(self, carousels, items, chances, **fields):
        """Send carousels and their clicks, and wait until the ranker has what was learned."""
        names, stamp = [str(next(self._ids)) for _ in range(carousels)], {"timestamp": 1.7e9}
        clicks = [
            {"request_id": name, "item_id": item, **stamp}
            for name in names
            for item, chance in chances.items()
            if self._rng.random() < chance
        ]
        shown = {"items": items, "visible": len(items), **stamp, **fields}
        self.deployment.send("clicks", *clicks)
        self.deployment.send("impressions", *({"request_id": name, **shown} for name in names))
        self._rows += carousels * len(items)
        _, updater, ranker = (service.ready() for service in self.services)
        wait_for(lambda: self.model().get("rows") == self._rows, "every row")
        version = self.model()["model_version"]
        wait_for(lambda: ranker.metric("carousel_snapshot_version") >= version, "the swap")
        assert not updater.metric("carousel_refused_batches_total")

    def model(self):
        updater = self.services[1]
        learned = updater.metric("carousel_rows_learned_total") == self._rows
        done = learned and self.deployment.run("model", "show", "--json").returncode == 0
        return self.deployment.json("model", "show") if done else {}

    def first(self, *flags):
        among = "--candidates", "hit,dud,film,game"
        return self.deployment.json("rank", *among, *flags)["items"][0]


@pytest.mark.slow
def test_wide_features_endless_clicks_and_made_up_attributes_change_nothing_for_others(deployment):
    site, visitor = Site(deployment), {"user_id": "visitor"}

    site.show(1, ["dud"], {}, features=[1.0] * 1024, **visitor)
    assert site.model()["features"] == 0 and site.first() == "hit"

    site.show(990, ["dud"], {"dud": 1}, **visitor)
    assert site.first() == "hit"

    site.show(12, ["dud"], {}, attributes=JUNK, **visitor)
    assert site.first() == "hit"
    for device, liked in (("tv", "film"), ("phone", "game")) * 2:
        chances = {"hit": 0.3, liked: 0.8}
        site.show(500, ["hit", "film", "game"], chances, attributes={"device": device})
    assert site.first("--attributes", "device=tv") == "film"
    assert site.first("--attributes", "device=phone") == "game"

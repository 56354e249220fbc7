"""One log gives one model, through the live services, `carousel replay` and `Recommender`."""

import json
import tomllib
from collections import Counter, defaultdict
from random import Random
from unittest.mock import patch

import numpy as np
from click.testing import CliRunner

from stream import Recommender
from stream.batch import Users
from stream.cli.main import main
from stream.core import tally
from stream.core.histories import Histories
from stream.files import checkpoints
from tests.memory.histories import in_topic
from tests.memory.pipeline import Pipeline

CHANCES = dict(zip("abcdef", (0.4, 0.3, 0.2, 0.1, 0.1, 0.05), strict=True))
SETTINGS = """
"join.window" = 10
"policy.name" = "logistic-ts"
"policy.feedback" = "prefix"
"policy.taste" = false  # so that the policy alone must come to the click rates
rewards.purchase = {weight = 1, use_value = true, window = "1h"}
surfaces.home.rules = {max_views = 99, hide_after = ["purchase"]}
"""


class Log:
    """Carousels by the second, with swipes that are sent again, and what they must add up to."""

    def __init__(self, start):
        self.seconds = [[] for _ in range(140)]
        self.rows, self.clicks, self.sales, self.tallies = (Counter() for _ in range(4))
        self.histories = defaultdict(set)  # by user: (second, item, kind)
        self._start, self._random = start, Random(0)
        for number in range(600):
            self._visit(f"r{number}", f"u{number % 200}", number // 6)
        for number in range(50):
            self._browse(f"u{number}", f"v{number}", number)

    def _browse(self, user, visitor, second):
        """Send an old order twice, and a visitor's views from before and after their sign-in."""
        ordered, viewed, later = self._random.sample(sorted(CHANCES), 3)
        order = {"user_id": user, "item_id": ordered, "kind": "order"}
        for sent in (second, second + 9):
            self.seconds[sent].append(("interaction", order | {"timestamp": self._start - 99}))
        self._add(second, "interaction", user_id=visitor, item_id=viewed)
        self._add(second + 8, "merge", user_id=user, merge_from=visitor)
        self._add(second + 16, "interaction", user_id=visitor, item_id=later)
        self.histories[user] |= {(-99, ordered, "order"), (second, viewed, "view")}
        self.histories[visitor] |= {(second + 16, later, "view")}

    def _visit(self, request_id, user, second):
        items, swipes = self._random.sample(sorted(CHANCES), 5), self._random.random() < 0.3
        shown = {"request_id": request_id, "user_id": user, "surface": "home"}
        self._add(second, "impression", **shown, items=items[:3], visible=3)
        if swipes:
            self._add(second + 5, "impression", **shown, items=items, visible=5)
        for item in items if swipes else items[:3]:
            self.rows[item] += 1
            self.tallies[user, "max_views", item] += 1
            if self._random.random() < CHANCES[item]:
                self._click(request_id, user, item, second)

    def _click(self, request_id, user, item, second):
        self._add(second + 6, "click", request_id=request_id, item_id=item)
        self.histories[user].add((second, item, "click"))
        self.clicks[item] += 1
        if self._random.random() < 0.25:
            sale = {"kind": "purchase", "value": self._random.randint(10, 40)}
            self._add(second + 36, "click", request_id=request_id, item_id=item, **sale)
            self.histories[user].add((second, item, "purchase"))
            self.sales[item] += sale["value"]
            self.tallies[user, "purchase", item] += 1

    def _add(self, second, type, **fields):
        self.seconds[second].append((type, fields | {"timestamp": self._start + second}))


def live(pipeline, log):
    for name in ("joiner", "updater"):
        pipeline.start(name)
    for item in CHANCES:
        pipeline.send("items", item_id=item, active=True)
    for events in log.seconds:
        for type, fields in events:
            pipeline.send("interactions" if type == "merge" else f"{type}s", **fields)
        pipeline.run(1)
    pipeline.settle()
    return pipeline.store.latest()


def replayed(folder, log):
    lines = [json.dumps({"type": type, **fields}) for each in log.seconds for type, fields in each]
    (folder / "log.jsonl").write_text("\n".join(lines))
    (folder / "carousel.toml").write_text(SETTINGS)
    arguments = [folder / "log.jsonl", "--config", folder / "carousel.toml"]
    arguments += ["--save-model", folder / "replayed"]
    done = CliRunner().invoke(main, ["replay", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return checkpoints.read(folder / "replayed")


def in_process(folder, log):
    model = Recommender(tomllib.loads(SETTINGS))
    model.update_items({"item_id": item, "active": True} for item in CHANCES)
    for first in range(0, len(log.seconds), 4):
        events = [event for each in log.seconds[first : first + 4] for event in each]
        types = "impression", "click", "interaction"
        model.learn(*([f for type, f in events if type == own] for own in types))
        for merge in (fields for type, fields in events if type == "merge"):
            with patch("time.time", return_value=merge["timestamp"]):
                model.merge_user(merge["user_id"], merge["merge_from"])
    model.save(folder / "in-process")
    return checkpoints.read(folder / "in-process")


def test_rows_clicks_purchases_tallies_swipes_and_histories_are_learned_alike(tmp_path):
    pipeline = Pipeline(tmp_path, **tomllib.loads(SETTINGS))
    log = Log(start := pipeline.cluster.now)

    models = live(pipeline, log), replayed(tmp_path, log), in_process(tmp_path, log)

    histories = Histories(table := in_topic(pipeline))
    assert table == models[1].histories == models[2].histories
    assert log.histories == {
        user: {(e.time - start, e.item_id, e.kind) for e in histories.of(user).entries}
        for user in histories.user_ids()
    }
    for saved in models:
        learner = saved.learner(pipeline.settings.learner)
        ids, sales = learner.items.ids, Counter()
        for item, *_, total in saved.state["worth.purchase.events"].tolist():
            sales[ids[int(item)]] += total
        tallies = {
            (user, kind, item): count
            for user, profile in saved.profiles.items()
            for kind, counts in tally.unpack(profile.tally).items()
            for item, count in counts.items()
        }
        assert dict(zip(ids, learner.items.rows, strict=True)) == log.rows
        assert dict(zip(ids, learner.items.clicks, strict=True)) == log.clicks
        assert (sales, tallies) == (log.sales, log.tallies)
        # Their batches differ, so the fits agree only as each agrees with the click rates.
        average = Users.unpack([None], [None], saved.width)
        chances = learner.policy.expect(average, np.arange(len(ids))[None])[0]
        np.testing.assert_allclose(chances, [log.clicks[i] / log.rows[i] for i in ids], atol=0.01)

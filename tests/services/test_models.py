"""Several models in one updater, and the arms that serve them."""

from collections import Counter

import pytest

from tests.memory.pipeline import Pipeline, rows
from tests.services.steps import command

ARMS = {"surfaces.home.arms": {"default": 1, "new": 1}}
NEW = {"models.new.name": "bernoulli-ts"}


def learned(pipeline, name="new"):
    saved = pipeline.store.latest().challengers[name]
    counts = zip(saved.item_ids, saved.state["counts"].tolist(), strict=True)
    return {item: tuple(own) for item, own in counts if own[0]}


def arms(pipeline, turn):
    for n in range(40):
        pipeline.send("requests", request_id=f"{turn}-{n}", user_id=f"u{n}", surface="home")
    pipeline.run(1)
    return Counter((r["variant"], r["policy"]) for r in pipeline.messages("responses")[-40:]).keys()


def restart(pipeline, process, **options):
    process.end()
    return pipeline.start(process.name, **options)


@pytest.fixture
def running(tmp_path):
    """The default model has learned a, and then its late click."""
    pipeline = Pipeline(tmp_path, partitions=2)
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    pipeline.show("a", timestamp=(stamp := pipeline.cluster.now))
    pipeline.settle()
    pipeline.click("a", 2, timestamp=stamp)
    pipeline.settle()
    pipeline.set(**ARMS, **NEW)
    return pipeline, updater


def test_an_added_model_is_served_only_once_it_has_learned_all_that_is_kept(running):
    pipeline, updater = running
    pipeline.start("ranker")
    assert arms(pipeline, 1) == {("default", "random")}

    updater = restart(pipeline, updater)
    pipeline.show("b", [1])
    pipeline.settle()

    assert learned(pipeline) == pipeline.learned() == rows(a="010", b="100")
    assert arms(pipeline, 2) == {("default", "random"), ("new", "bernoulli-ts")}
    assert updater.metric("carousel_model_served", model="new") == 1


def test_a_model_with_nothing_left_to_learn_from_is_not_served(running):
    pipeline, updater = running
    updater.end()
    for log in pipeline.cluster.logs(pipeline.topic("observations")):
        log.beginning = len(log.entries)

    pipeline.start("updater")
    pipeline.start("ranker")
    pipeline.settle()

    assert arms(pipeline, 1) == {("default", "random")}


def test_a_changed_policy_learns_anew_and_a_dropped_model_leaves_the_default_alone(running):
    pipeline, updater = running
    updater = restart(pipeline, updater)
    pipeline.settle()

    pipeline.set(**{"models.new.name": "cascade-ucb"})
    updater = restart(pipeline, updater)
    pipeline.settle()
    assert pipeline.store.latest().challengers["new"].policy == "cascade-ucb"
    assert learned(pipeline) == rows(a="010")

    for key in (*ARMS, *NEW):
        del pipeline.flags[key]
    pipeline.set()
    restart(pipeline, updater)
    assert not pipeline.store.latest().challengers and pipeline.learned() == rows(a="010")


def test_a_restore_takes_every_model_back(running):
    pipeline, updater = running
    updater = restart(pipeline, updater)
    pipeline.run(10)
    version = pipeline.store.latest().version
    pipeline.show("bad", [1])
    pipeline.settle()

    restart(pipeline, updater, restore=str(version))
    pipeline.show("c")
    pipeline.settle()

    assert learned(pipeline) == pipeline.learned() == rows(a="010", c="000")


@pytest.mark.parametrize("seed", range(3))
def test_a_model_added_among_crashes_learns_each_row_once(tmp_path, seed):
    pipeline = Pipeline(tmp_path, seed, partitions=3, update__rows=7)
    random, expected = pipeline.cluster.random, {}
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    for n in range(40):
        pipeline.show(f"r{n}", timestamp=(stamp := pipeline.cluster.now))
        pipeline.run(random.choice([0.5, 12]))
        pipeline.click(f"r{n}", 1, timestamp=stamp)
        expected[f"r{n}"] = "100"
        if n == 20:
            pipeline.set(**NEW)
        if n >= 20 and random.random() < 0.5:
            updater.kill()
    updater.kill()
    pipeline.settle()

    assert learned(pipeline) == pipeline.learned() == rows(**expected)


def test_a_model_of_the_defaults_policy_starts_from_all_that_the_default_knows(running):
    pipeline, updater = running
    updater.end()
    for log in pipeline.cluster.logs(pipeline.topic("observations")):
        log.beginning = len(log.entries)
    pipeline.set(**{"models.copy.exploration": 0.5})

    pipeline.start("updater")
    pipeline.show("b", [1])
    pipeline.settle()

    assert learned(pipeline, "copy") == pipeline.learned() == rows(a="010", b="100")
    assert learned(pipeline, "new") == rows(b="100")


def test_a_model_that_knows_less_than_the_default_says_so(running, caplog):
    pipeline, updater = running
    pipeline.show("old", [1, 2], size=50, visible=50)
    pipeline.settle()
    updater.end()
    for log in pipeline.cluster.logs(pipeline.topic("observations")):
        log.beginning = len(log.entries)

    pipeline.start("updater")
    for n in range(100):
        pipeline.show(f"r{n}", [1], size=1)
    pipeline.settle()

    assert caplog.text.count("The model new has learned 100 rows, and the default 153") == 1
    shown = command("model", "show", pipeline.store.folder, "--model", "new")
    assert (shown["rows"], shown["clicks"]) == (100, 100)

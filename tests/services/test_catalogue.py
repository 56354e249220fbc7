"""Attributes and a changing catalogue in the services, on the cluster in memory."""

import pytest
from click.testing import CliRunner

from stream.cli.main import main
from tests.memory.pipeline import Pipeline
from tests.services.steps import answer, command


@pytest.fixture
def pipeline(tmp_path):
    pipeline = Pipeline(
        tmp_path, policy__name="logistic-ts", policy__exploration=0, xquad__kind="off"
    )
    for item_id, genre in {"sku1": "jazz", "sku2": "rock", "sku3": "rock"}.items():
        pipeline.send("items", item_id=item_id, active=True, attributes={"genre": genre})
    pipeline.start("joiner")
    return pipeline


def learn(pipeline, name, items, count=1):
    for n in range(count):
        pipeline.send("impressions", request_id=f"{name}{n}", items=items)
        pipeline.send("clicks", request_id=f"{name}{n}", item_id=items[0])
    pipeline.settle()


def test_attributes_of_requests_are_learned_from_impressions_of_ids_alone(pipeline):
    pipeline.start("updater")
    ranker = pipeline.start("ranker")
    for n in range(200):
        pipeline.send("requests", request_id=f"r{n}", attributes={"country": ["DE", "FR"][n % 2]})
    pipeline.run(5)
    for n, response in enumerate(pipeline.messages("responses")):
        pipeline.send("impressions", request_id=f"r{n}", items=response["items"])
        pipeline.send("clicks", request_id=f"r{n}", item_id=f"sku{1 + n % 2}")
    pipeline.settle()

    lists = [answer(pipeline, attributes={"country": c, "x": {}})["items"] for c in ("DE", "FR")]

    assert [items[0] for items in lists] == ["sku1", "sku2"]
    assert ranker.metric("carousel_ignored_fields_total", field="attributes") == 2
    shown = command("model", "show", pipeline.store.folder)["attributes"]
    assert [(each["of"], each["name"], sorted(each["values"])) for each in shown] == [
        ("user", "country", ["DE", "FR"]),
        ("item", "genre", ["rock"]),
    ]


def test_a_catalogue_change_is_published_with_no_checkpoint_and_outlasts_a_crash(pipeline):
    updater = pipeline.start("updater")
    learn(pipeline, "a", ["sku1"])
    pipeline.send("items", item_id="sku1", active=True)  # as it is already
    pipeline.run(5)
    assert updater.metric("carousel_published_version") == 1

    pipeline.send("items", item_id="sku4", active=True, attributes={"genre": "jazz"})
    pipeline.run(5)

    assert (updater.metric("carousel_published_version"), pipeline.store.versions()) == (2, [1])
    assert updater.metric("carousel_model_columns", source="item") == 2
    updater.kill()
    pipeline.send("impressions", request_id="b", items=["sku4"])
    pipeline.settle()
    saved = pipeline.store.latest()
    assert saved.item_attributes["sku4"] == {"genre": "jazz"}
    assert not any(each.progress.relearn_until for each in pipeline.store.whole())


def test_a_restart_does_not_bring_back_the_items_that_retired(pipeline):
    pipeline.set(items__retire_after=1)
    updater = pipeline.start("updater")
    pipeline.send("items", item_id="sku3", active=False)
    for name in "abc":
        learn(pipeline, name, ["sku1"])
    assert updater.metric("carousel_model_items", state="retired") == 1

    updater.kill()
    learn(pipeline, "d", ["sku1"])

    assert pipeline.store.latest().item_ids == ["sku1", "sku2"]


def test_an_id_outside_the_catalogue_is_counted_logged_and_marked(pipeline, caplog):
    updater = pipeline.start("updater")

    learn(pipeline, "a", ["SKU2", "sku1"], count=30)

    assert updater.metric("carousel_outside_rows_total") == 30
    assert updater.metric("carousel_model_items", state="outside") == 1
    assert "such as 'SKU2' (the catalogue has 'sku2')" in caplog.text
    best = command("model", "show", pipeline.store.folder)["top"][0]
    assert (best["item_id"], best["state"]) == ("SKU2", "outside")
    shown = CliRunner().invoke(main, ["model", "show", str(pipeline.store.folder)]).stdout
    assert "not in the catalogue" in shown


def test_a_random_list_says_so_and_lambda_is_a_metric(pipeline):
    pipeline.set(rank__control_share=1, xquad__kind="smooth", xquad__lambda=0.4)
    ranker = pipeline.start("ranker")

    assert answer(pipeline)["policy"] == "random"
    assert ranker.metric("carousel_xquad_lambda") == 0.4

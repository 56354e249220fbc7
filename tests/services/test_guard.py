"""The updater, when a batch would ruin its model."""

import subprocess
import sys

import numpy as np
import pytest

from stream.admin.status import Inspection
from stream.services.updater.publisher import read_snapshots
from tests.memory.cluster import Connection
from tests.memory.pipeline import Pipeline
from tests.policies.ruin import RUINS, ruin_once


def play(pipeline, name):
    """Return the snapshot after 30 carousels, and what `status` says of refusals."""
    for n in range(30):
        pipeline.send("impressions", request_id=f"{name}{n}", items=["a", "b"])
    pipeline.send("clicks", request_id=f"{name}0", item_id="a")
    pipeline.settle()
    broker = Connection(pipeline.cluster)
    snapshot = read_snapshots(broker.reader("test"), pipeline.topic("snapshots")).newest
    inspection = Inspection(broker, pipeline.settings, pipeline.cluster.now)
    inspection.check_model(snapshot, {"a"})
    return snapshot, inspection.status.problems


@pytest.mark.parametrize("ruin", RUINS)
def test_rankers_keep_the_last_good_model_and_the_updater_goes_on(tmp_path, monkeypatch, ruin):
    pipeline = Pipeline(tmp_path, policy__name="logistic-ts")
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    good, _ = play(pipeline, "good")
    ruin_once(monkeypatch, ruin)

    kept, (problem,) = play(pipeline, "bad")

    saved = pipeline.store.latest().learner(pipeline.settings.learner).model()
    for model in (kept.model, saved):
        np.testing.assert_allclose(model.exported["mean"], good.model.exported["mean"], atol=1e-3)
    assert "'default' did not learn its last batch" in problem and ruin in problem

    later, problems = play(pipeline, "later")
    assert not problems and later.rows == 3 * 60
    assert (later.model.exported["mean"] != good.model.exported["mean"]).all()
    assert updater.metric("carousel_refused_batches_total", model="default") == 1


def test_the_first_late_click_compiles_nothing():
    script = """
from stream import config
from stream.policies.gaussian import steps
from stream.services.updater import service

service._warm_up(config.load().learner)
print(len(steps.correct_logistic.signatures))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"

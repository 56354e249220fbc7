"""The updater goes on from its newest checkpoint, an older one, or a model from `replay`."""

import os

import numpy as np
import pytest

from stream.core.learn import Learner
from stream.core.observation import Observation
from stream.errors import CarouselError
from stream.files.checkpoints import save_model
from tests.memory.pipeline import Pipeline, rows
from tests.services.steps import learn, served_version


def test_restarted_updater_loses_and_repeats_nothing(pipeline, updater):
    updater.end()
    learn(pipeline, "c")
    pipeline.start("updater")
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1", c="1")
    assert served_version(pipeline) == 4


def test_restore_rolls_the_model_back_and_nothing_else(pipeline, updater):
    updater.end()
    before = pipeline.store.latest()

    pipeline.start("updater", restore="1")
    pipeline.settle()

    after = pipeline.store.latest()
    assert pipeline.learned() == rows(a="1")
    assert after.version == served_version(pipeline) == 3
    assert after.progress.offsets == before.progress.offsets
    assert (after.progress.stamps, after.profiles) == (before.progress.stamps, before.profiles)
    assert list(after.profiles) == ["a", "b"]


def test_restore_of_a_version_that_is_not_kept_lists_those_that_are(pipeline, updater):
    updater.end()
    with pytest.raises(CarouselError, match="versions kept are: 2, 1"):
        pipeline.start("updater", restore="7")


def test_updater_starts_warm_and_does_not_learn_the_logged_time_again(pipeline, tmp_path):
    pipeline.start("joiner")
    for name in ("before", "logged", "after"):
        learn(pipeline, name)
    logged = pipeline.observations()[1]
    learner = Learner(pipeline.settings.learner)
    learner.learn(learner.encode([logged, Observation("other", logged.time, ["other/1"], [0], 1)]))
    save_model(tmp_path / "model", learner, (logged.time, logged.time), pipeline.settings)

    pipeline.start("updater", restore=str(tmp_path / "model"))
    pipeline.settle()

    assert pipeline.learned() == rows(before="1", logged="1", other="1", after="1")


def test_old_checkpoints_are_thinned_to_the_newest_and_the_first_of_recent_hours(pipeline):
    pipeline.set(update__keep=2)
    pipeline.start("joiner")
    pipeline.start("updater")
    for version, hour in enumerate([0, 0, 1, 1, 2, 2, 2], 1):
        learn(pipeline, f"r{version}")
        os.utime(pipeline.store.path(version), (3600 * hour, 3600 * hour))
    learn(pipeline, "now")

    # The two newest, and the firsts of the last two hours (8 and 5) and days (8 and 1).
    assert pipeline.store.versions() == [8, 7, 5, 1]


@pytest.mark.parametrize("feedback", ["prefix", "examination"])
def test_restoring_and_going_on_gives_the_model_of_an_uninterrupted_run(tmp_path, feedback):
    def run(folder, interrupted):
        pipeline = Pipeline(folder, policy__name="logistic-ts", policy__feedback=feedback)
        random = np.random.default_rng(0)
        pipeline.start("joiner")
        updater = pipeline.start("updater")
        for batch in range(4):
            updater.end(cleanly=False) if interrupted else pipeline.processes.remove(updater)
            for number in range(40):
                name, items = f"r{batch}-{number}", random.permutation(8)[:5].tolist()
                features = random.normal(size=3).tolist()
                pipeline.send("impressions", request_id=name, items=items, features=features)
                pipeline.send("clicks", request_id=name, item_id=int(random.integers(8)))
            pipeline.settle()  # with the updater away, so that it finds each batch whole
            if interrupted:
                updater = pipeline.start("updater")
            else:
                pipeline.processes.append(updater)
            pipeline.settle()
        return pipeline.store.latest().learner(pipeline.settings.learner).model().exported

    whole, pieced = run(tmp_path / "whole", False), run(tmp_path / "pieced", True)

    assert whole.keys() == pieced.keys()
    for name in whole:
        np.testing.assert_allclose(pieced[name], whole[name], rtol=1e-5, atol=1e-7)

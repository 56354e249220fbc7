"""What operators do by mistake ends in correct learning, or in a stop that names the way on."""

import errno
import os
import shutil

import numpy as np
import pytest

from stream.core.learn import Learner
from stream.core.observation import Observation
from stream.errors import CarouselError
from stream.files.checkpoints import save_model
from stream.kafka.topics import CO_PARTITIONED
from tests.memory.cluster import Log
from tests.memory.pipeline import Pipeline, rows


@pytest.fixture
def updater(pipeline):
    """Running, beside a joiner, with the carousels a and b learned as versions 1 and 2."""
    pipeline.send("items", item_id="a/1", active=True)
    pipeline.start("joiner")
    updater = pipeline.start("updater")
    for name in "ab":
        learn(pipeline, name)
    assert pipeline.store.versions() == [2, 1]
    return updater


def learn(pipeline, name, **fields):
    pipeline.show(name, clicks=[1], size=1, user_id=name, **fields)
    pipeline.settle()


def joiner_of(pipeline):
    return next(process for process in pipeline.processes if process.name == "joiner")


def served_version(pipeline):
    ranker = pipeline.start("ranker")
    version = ranker.metric("carousel_snapshot_version")
    ranker.end()
    return version


def test_restarted_updater_loses_and_repeats_nothing(pipeline, updater):
    updater.end()
    learn(pipeline, "c")
    pipeline.start("updater")
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1", c="1")
    assert served_version(pipeline) == 4


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda _: b"",
    ],
    ids=["torn", "one bit", "empty"],
)
def test_damaged_checkpoint_falls_back_to_the_one_before_and_reads_again(pipeline, updater, damage):
    updater.end()
    newest = pipeline.store.path(2)
    newest.write_bytes(damage(newest.read_bytes()))

    pipeline.start("updater")
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1")
    assert served_version(pipeline) > 2


def test_full_disk_stops_the_updater_with_nothing_lost(pipeline, updater, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(CarouselError, match=r"No space.*make room"):
        patch.setattr(os, "fsync", full)
        learn(pipeline, "c")
    assert served_version(pipeline) == 2
    assert not list(pipeline.store.folder.glob(".*.partial"))

    pipeline.start("updater")
    pipeline.settle()
    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_second_updater_on_the_same_folder_is_refused(pipeline, updater):
    with pytest.raises(CarouselError, match="Another updater is using"):
        pipeline.start("updater")

    learn(pipeline, "c")
    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_second_updater_with_a_copy_of_the_folder_is_noticed(pipeline, updater, tmp_path):
    shutil.copytree(pipeline.store.folder, tmp_path / "copy")
    pipeline.set(update__directory=str(tmp_path / "copy"))
    pipeline.start("updater")

    with pytest.raises(CarouselError, match="a second updater"):
        learn(pipeline, "c")


def test_lost_volume_is_refused_until_told_to_learn_anew(pipeline, updater):
    updater.end()
    shutil.rmtree(pipeline.store.folder)

    with pytest.raises(CarouselError, match=r"no whole checkpoint.*--restore.*--fresh"):
        pipeline.start("updater")
    pipeline.start("updater", fresh=True)
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1")
    assert served_version(pipeline) > 2


def test_lost_volume_is_mended_from_a_backup(pipeline, updater, tmp_path):
    updater.end()
    backup = shutil.copy(pipeline.store.path(1), tmp_path / "backup")
    shutil.rmtree(pipeline.store.folder)

    pipeline.start("updater", restore=str(backup))
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1")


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
    learner.learn(learner.batch([logged, Observation("other", logged.time, ["other/1"], [0], 1)]))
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


@pytest.mark.parametrize(
    ("role", "service"),
    [("observations", "updater"), ("impressions", "joiner"), ("clicks", "joiner")],
)
def test_recreated_topic_stops_its_reader_until_resync(pipeline, updater, role, service):
    pipeline.cluster.create(pipeline.topic(role), 1)
    for _ in range(1 + (role == "observations")):  # the joiner writes there, and stops as well
        with pytest.raises(CarouselError, match="made again"):
            pipeline.settle()
    if service == "updater":
        pipeline.start("joiner")

    with pytest.raises(CarouselError, match=r"deleted and made again.*--resync"):
        pipeline.start(service)
    pipeline.start(service, resync=True)
    pipeline.settle()
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_added_partitions_stop_the_services_until_equal_and_resynced(pipeline, updater):
    pipeline.cluster.logs(pipeline.topic("clicks")).append(Log())
    pipeline.show("parted", partition=0)
    pipeline.click("parted", 1, partition=1)
    with pytest.raises(CarouselError, match="more partitions"):
        pipeline.settle()
    updater.end()
    with pytest.raises(CarouselError, match=r"clicks has 2.*until the counts are equal"):
        pipeline.start("joiner")

    for role in set(CO_PARTITIONED) - {"clicks"}:
        pipeline.cluster.logs(pipeline.topic(role)).append(Log())
    for service in ("joiner", "updater"):
        with pytest.raises(CarouselError, match=r"from 1 to 2 partitions.*--resync"):
            pipeline.start(service)
        pipeline.start(service, resync=True)
    pipeline.run(1)
    learn(pipeline, "c", partition=0)
    learn(pipeline, "d", partition=1)

    assert pipeline.learned() == rows(a="1", b="1", c="1", d="1", parted="100")


def test_clicks_lost_to_retention_never_become_skips(pipeline, updater):
    joiner_of(pipeline).end()
    learn(pipeline, "lost")
    (log,) = pipeline.cluster.logs(pipeline.topic("clicks"))
    log.beginning = len(log.entries)

    with pytest.raises(CarouselError, match=r"retention.*--resync"):
        pipeline.start("joiner")
    pipeline.start("joiner", resync=True)
    pipeline.settle()
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")
    assert pipeline.reasons() == ["late_impression"]


def test_observations_lost_to_retention_stop_the_updater_until_resync(pipeline, updater):
    updater.end()
    learn(pipeline, "lost")
    (log,) = pipeline.cluster.logs(pipeline.topic("observations"))
    log.beginning = len(log.entries)

    with pytest.raises(CarouselError, match=r"retention.*--resync"):
        pipeline.start("updater")
    pipeline.start("updater", resync=True)
    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")


def test_retention_of_what_was_already_learned_is_no_accident(pipeline, updater):
    for role in set(CO_PARTITIONED) - {"join_state"}:  # which is kept for longer
        (log,) = pipeline.cluster.logs(pipeline.topic(role))
        log.beginning = len(log.entries)
    for process in pipeline.processes:
        process.kill()

    learn(pipeline, "c")

    assert pipeline.learned() == rows(a="1", b="1", c="1")


@pytest.mark.parametrize("change", [{"policy__name": "logistic-ts"}, {"policy__features": 3}])
def test_changed_policy_or_feature_count_is_refused_until_told_to_learn_anew(
    pipeline, updater, change
):
    learn(pipeline, "c", features=[1, 2])
    updater.end()
    pipeline.set(**change)

    with pytest.raises(CarouselError, match=r"was learned with policy\.\w+=(random|2),.*--fresh"):
        pipeline.start("updater")
    pipeline.start("updater", fresh=True)
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1", c="1")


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

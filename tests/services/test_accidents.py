"""Accidents of the updater end in correct learning, or in a stop that names the way on."""

import errno
import os
import shutil

import pytest

from stream.errors import CarouselError
from tests.memory.pipeline import POLICIES, rows
from tests.services.steps import learn, served_version

pytestmark = pytest.mark.parametrize("policy", POLICIES)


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


@pytest.mark.parametrize("change", [{"policy__name": "lin-ts"}, {"policy__features": 3}])
def test_changed_policy_or_feature_count_is_refused_until_told_to_learn_anew(
    pipeline, updater, policy, change
):
    learn(pipeline, "c", features=[1, 2])
    updater.end()
    pipeline.set(**change)

    with pytest.raises(CarouselError, match=rf"learned with policy\.\w+=({policy}|2),.*--fresh"):
        pipeline.start("updater")
    pipeline.start("updater", fresh=True)
    pipeline.settle()

    assert pipeline.learned() == rows(a="1", b="1", c="1")

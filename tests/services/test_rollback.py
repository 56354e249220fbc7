"""Undoing a change: of the model, of the settings, or of the release."""

import os

import pytest

from stream.errors import CarouselError
from stream.kafka.transport import Partition
from stream.wire import checkpoint, chunks, observations, profiles, snapshots
from stream.wire.frame import NewerFormat
from tests.memory.pipeline import POLICIES, rows
from tests.services.steps import command, learn, served_version, stop

FORMATS = [
    (checkpoint, "FORMAT"),
    (observations, "FORMAT"),
    (profiles, "FORMAT"),
    (snapshots, "FORMAT"),
    (chunks, "CHUNK_FORMAT"),
]


def later_release(pipeline, monkeypatch, raised):
    """Learn the carousel c with these formats raised by one, and stop the updater."""
    with monkeypatch.context() as patch:
        for module, name in raised:
            current = getattr(module, name)
            patch.setattr(module, name, current._replace(version=current.version + 1))
        learn(pipeline, "c")
        stop(pipeline, "updater")


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.usefixtures("updater")
class TestAfterTwoCarousels:
    """Tests that start from the `updater` fixture's two checkpoints."""

    @pytest.mark.parametrize("raised", [FORMATS, *([each] for each in FORMATS)])
    @pytest.mark.parametrize("flag", [{"restore": "2"}, {"fresh": True}])
    def test_rollback_works_whichever_format_was_raised(self, pipeline, monkeypatch, raised, flag):
        later_release(pipeline, monkeypatch, raised)

        pipeline.start("updater", **flag)
        learn(pipeline, "d")
        stop(pipeline, "updater")
        pipeline.start("updater")

        # c is learned again where the offsets go back and its observation can be read.
        goes_back = "fresh" in flag or FORMATS[0] in raised
        again = {"c": "1"} if goes_back and FORMATS[1] not in raised else {}
        assert pipeline.learned() == rows(a="1", b="1", d="1", **again)
        assert served_version(pipeline) == pipeline.store.versions()[0] > 3

    def test_without_a_flag_a_later_release_is_refused(self, pipeline, monkeypatch):
        later_release(pipeline, monkeypatch, FORMATS)

        for service in ("updater", "ranker"):
            with pytest.raises(NewerFormat, match="Upgrade"):
                pipeline.start(service)

    def test_a_later_releases_observations_are_never_skipped_unasked(self, pipeline, monkeypatch):
        stop(pipeline, "updater")
        with monkeypatch.context() as patch:
            patch.setattr(observations, "FORMAT", observations.FORMAT._replace(version=99))
            learn(pipeline, "c")

        with pytest.raises(CarouselError, match=r"format 99.*--restore"):
            pipeline.start("updater")
            pipeline.settle()

    def test_a_relearned_model_is_published_only_once_it_has_caught_up(self, pipeline):
        stop(pipeline, "updater")
        pipeline.cluster.lagging = {Partition(pipeline.topic("observations"), 0)}

        relearning = pipeline.start("updater", fresh=True)
        pipeline.settle()
        relearning.kill()  # and starts again, without the flag
        pipeline.settle()
        assert served_version(pipeline) == 2

        pipeline.cluster.lagging = set()
        pipeline.settle()
        assert served_version(pipeline) > 2
        assert pipeline.learned() == rows(a="1", b="1")

    def test_restore_after_an_unfinished_fresh_learns_nothing_twice(self, pipeline):
        stop(pipeline, "updater")
        pipeline.cluster.lagging = {Partition(pipeline.topic("observations"), 0)}
        pipeline.start("updater", fresh=True).end()
        pipeline.cluster.lagging = set()

        pipeline.start("updater", restore="2")
        pipeline.settle()

        assert pipeline.learned() == rows(a="1", b="1")

    @pytest.mark.parametrize(
        ("flag", "change", "reason"),
        [
            ({"fresh": True}, {}, "before --fresh"),
            ({"restore": "1"}, {}, "before --restore"),
            ({}, {"policy__feedback": "all"}, "before an upgrade or a change of settings"),
        ],
    )
    def test_the_checkpoint_before_a_change_is_kept_for_30_days(
        self, pipeline, flag, change, reason
    ):
        stop(pipeline, "updater")
        for version in (1, 2):  # of one hour, whenever this test runs
            os.utime(pipeline.store.path(version), (0, 0))
        pipeline.set(update__keep=2, **change)
        pipeline.start("updater", **flag)
        for name in "cdef":
            learn(pipeline, name)

        listed = {
            c["version"]: c for c in command("model", "list", pipeline.store.folder)["checkpoints"]
        }
        assert (listed[2]["protected"], listed[2]["rows"], listed[2]["clicks"]) == (reason, 2, 2)

        os.utime(pipeline.store.path(2).with_suffix(".keep"), (0, 0))
        learn(pipeline, "g")
        assert 2 not in pipeline.store.versions()

    def test_a_restored_model_learns_the_whole_of_a_carousel_that_it_never_saw(self, pipeline):
        stop(pipeline, "updater")
        pipeline.start("updater", restore="1")
        for name in "ab":
            pipeline.send("impressions", request_id=name, items=[f"{name}/1", f"{name}/2"])
        pipeline.settle()

        assert pipeline.learned() == rows(a="10", b="10")

    def test_a_fresh_model_learns_the_whole_of_a_carousel_that_retention_took(self, pipeline):
        stop(pipeline, "updater")
        (log,) = pipeline.cluster.logs(pipeline.topic("observations"))
        log.beginning = len(log.entries)
        pipeline.start("updater", fresh=True)
        for items in (["a/1", "a/2"], ["a/1", "a/2", "a/3"]):
            pipeline.send("impressions", request_id="a", items=items)
            pipeline.settle()

        assert pipeline.learned() == rows(a="100")

    def test_a_plain_restart_protects_nothing(self, pipeline):
        stop(pipeline, "updater")
        pipeline.start("updater")

        assert pipeline.store.protected() == {}

    def test_the_list_marks_what_cannot_be_restored(self, pipeline, monkeypatch):
        later_release(pipeline, monkeypatch, FORMATS)
        pipeline.store.path(1).write_bytes(b"torn")

        listed = command("model", "list", pipeline.store.folder)["checkpoints"]

        assert [c["problem"] for c in listed] == ["of a later release", None, "damaged"]


def test_model_show_takes_a_checkpoint_with_the_settings_that_made_it(pipeline):
    pipeline.set(xquad__head_share=0.75)
    pipeline.start("joiner")
    pipeline.start("updater")
    for name in "abcd":
        learn(pipeline, name)

    assert command("model", "show", pipeline.store.folder)["tail_items"] == 1

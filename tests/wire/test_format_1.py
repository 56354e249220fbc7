"""Files of format 1 open, whole, in every release. They are never written anew.

Each model learned from 40 carousels of a, b and c, two slots visible. The user "even" (first
feature 1) clicked a in 20 of them, and the user "odd" (first feature -1) clicked b in the rest.
"""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest

from stream import config, policies
from stream.batch import Users
from stream.core.observation import Observation
from stream.core.user_context import pack
from stream.files import checkpoints
from stream.wire import observations, profiles, snapshots
from stream.wire.checkpoint import Progress
from stream.wire.frame import NewerFormat

GOLDEN = Path(__file__).parent / "format-1"
EVEN_AND_ODD = Users.unpack([pack([1, 1]), pack([-1, 1])], ["even", "odd"], 2)


def chances(model):
    return policies.scorer(model.policy, model.exported).expect(EVEN_AND_ODD)


def snapshot(data):
    assembler = snapshots.Assembler()
    assembler.add(data)
    return assembler.newest


def test_checkpoint():
    saved = checkpoints.read(GOLDEN / "checkpoint")
    learner = saved.learner(config.load({"policy.feedback": "examination"}).learner)

    assert (saved.version, saved.created, saved.policy) == (7, 1_700_000_000, "logistic-ts")
    assert (learner.layout.width, learner.items.ids) == (2, ["a", "b", "c"])
    assert learner.items.active == {"a", "b"}
    assert saved.progress == Progress(
        "topic-id", [3, 4], {"source-id": {0: 17, 1: 21}}, {0: 4}, (10, 20)
    )
    assert [(user, p.clicks) for user, p in learner.profiles.by_user.items()] == [
        ("even", 20),
        ("odd", 20),
    ]
    for name, values in saved.state.items():
        np.testing.assert_array_equal(learner.state()[name], values, err_msg=name)
    served = snapshot((GOLDEN / "snapshot").read_bytes()).model
    np.testing.assert_allclose(chances(learner.model()), chances(served), atol=1e-4)


@pytest.mark.parametrize("path", sorted((GOLDEN / "policies").iterdir()), ids=lambda p: p.name)
def test_checkpoint_of_every_policy_goes_on_learning(path):
    learner = checkpoints.read(path).learner(config.load({"policy.name": path.name}).learner)

    learner.learn(learner.encode([Observation("r", 2000, ["c"], [0], 1, features=pack([1, 1]))]))

    assert (learner.items.rows.tolist(), learner.items.clicks.tolist()) == (
        [40, 40, 1],
        [20, 20, 1],
    )
    assert np.isfinite(chances(learner.model())).all()


def test_snapshot():
    found = snapshot((GOLDEN / "snapshot").read_bytes())

    assert (found.version, found.created, found.rows, found.clicks) == (7, 1_700_000_000, 80, 40)
    assert (found.model.policy, found.model.item_ids) == ("logistic-ts", ["a", "b", "c"])
    assert found.model.tail.tolist() == [False, True, True]
    assert chances(found.model).argmax(axis=1).tolist() == [0, 1]


def test_profile():
    assert profiles.decode((GOLDEN / "profile").read_bytes()) == (2, 5, b"")


def test_observations():
    first = Observation("r1", 1_700_000_000.5, ["a", "b", "c"], [0, 2], 2)
    first.user_id, first.features = "007", pack([0.5, -2])
    first.segment, first.policy, first.variant = "ß", "logistic-ts", "B"
    first.propensities = [0.25, 0.5, 1]
    second = Observation("r2", 1_700_000_001, ["b"], [], 1)

    found = observations.decode((GOLDEN / "observations").read_bytes())

    assert found == ("source-id", 1, [(20, None, first, None), (21, None, second, None)], 1)


def as_format_99(name):
    data = (GOLDEN / name).read_bytes()
    return data[:4] + struct.pack("<HI", 99, zlib.crc32(data[10:], 99)) + data[10:]


@pytest.mark.parametrize(
    ("name", "read"),
    [("snapshot", snapshot), ("profile", profiles.decode), ("observations", observations.decode)],
)
def test_newer_record_is_refused(name, read):
    with pytest.raises(NewerFormat, match=r"format 99.*Upgrade"):
        read(as_format_99(name))


def test_newer_checkpoint_is_refused_and_not_passed_over_for_an_older_one(tmp_path):
    store = checkpoints.CheckpointStore(tmp_path)
    store.path(1).write_bytes((GOLDEN / "checkpoint").read_bytes())
    store.path(2).write_bytes(as_format_99("checkpoint"))

    with pytest.raises(NewerFormat, match=r"2\.checkpoint: .*format 99.*Upgrade"):
        store.latest()

import numpy as np
import pytest

from stream import limits
from stream.core.model import Model
from stream.core.observation import Observation, pack
from stream.wire import observations, snapshots


def snapshot(version, chunks):
    exported = {"weights": np.full(chunks * limits.RECORD_BYTES - 1000, version, np.uint8)}
    model = Model("random", 0, ["a"], np.array([True]), np.zeros(1), exported)
    return snapshots.Snapshot(version, 0, 0, 0, model)


def assemble(*runs):
    assembler = snapshots.Assembler()
    for run in runs:
        for _, value in run:
            assembler.add(value)
    return assembler


def compacted(*runs):
    log = [record for run in runs for record in run]
    return [record for at, record in enumerate(log) if record[0] not in dict(log[at + 1 :])]


def test_many_observations_are_split_into_records_that_a_broker_takes():
    rows = [
        Observation(f"r{n}", n, ["a", "b"], [1], 1, features=pack([n] * 1000)) for n in range(700)
    ]

    records = list(observations.encode(observations.Stamped("id", 3, range(700), rows)))

    runs = [observations.decode(record) for record in records]
    assert len(records) > 1
    assert max(map(len, records)) <= limits.RECORD_BYTES
    assert [row for run in runs for row in run.observations] == rows
    assert [offset for run in runs for offset in run.offsets] == list(range(700))


@pytest.mark.parametrize("written", [1, 2])
def test_torn_snapshots_never_cost_the_last_whole_one_even_after_compaction(written):
    log = list(snapshots.encode(snapshot(1, chunks=4), 1))
    log += snapshots.encode(snapshot(2, chunks=2), assemble(log).free_key_set)
    for version in (3, 4):
        log += list(snapshots.encode(snapshot(version, chunks=3), assemble(log).free_key_set))[
            :written
        ]

    found = assemble(compacted(log))

    assert (found.newest.version, found.highest_version) == (2, 4)
    assert set(found.newest.model.exported["weights"].tolist()) == {2}

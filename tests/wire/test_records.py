import numpy as np
import pytest

from stream import limits
from stream.core.model import Model
from stream.core.observation import Observation, Outcome
from stream.core.user_context import pack
from stream.wire import observations, snapshots
from stream.wire.observations import Emission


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

    emissions = [Emission(n, None, row) for n, row in enumerate(rows)]
    emissions[300] = Emission(300, rows[0], rows[300], (0, 7))
    emissions[699] = Emission(699, rows[1], None, (1, 1))
    rows[5].outcomes, rows[5].attributes = [Outcome(1, "purchase", 9.5)], {"country": "DE"}

    records = list(observations.encode("id", 3, emissions))

    runs = [observations.decode(record) for record in records]
    assert len(records) > 1
    assert max(map(len, records)) <= limits.RECORD_BYTES
    assert [emission for run in runs for emission in run.emissions] == emissions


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

"""The index on disk, against a dictionary."""

from contextlib import closing
from random import Random

import pytest

from stream.services.joiner.index import Index, Stored

HORIZON = 40


@pytest.mark.parametrize("seed", range(3))
def test_index_finds_and_expires_what_a_dictionary_does(seed):
    random, plain, names = Random(seed), {}, [f"r{n}" for n in range(2000)]
    with closing(Index(HORIZON, lambda user: [hash(user)])) as index:
        for now in range(400):
            put = [
                Stored(name, random.random() < 0.2, random.randbytes(8))
                for name in random.sample(names, 20)
            ]
            index.put(put, now)
            plain |= {entry.request_id: (now, entry) for entry in put}
            if not 100 < now < 250:  # a long lag, in which the generations run out
                old = [name for name in plain if plain[name][0] < now - HORIZON]
                gone = [plain.pop(name)[1] for name in old]
                assert sorted(index.expire(now - HORIZON)[0]) == sorted(
                    e.value for e in gone if e.has_unmatched_clicks
                )

            asked = random.sample(names, 100)
            assert index.get(asked) == {
                name: plain[name][1].value for name in asked if name in plain
            }
        assert len(index) == 20 * (HORIZON + 1)


def test_file_stops_growing_once_entries_expire():
    sizes = []
    with closing(Index(HORIZON, lambda user: [hash(user)])) as index:
        for now in range(10 * HORIZON):
            index.put([Stored(f"{now}-{n}", False, bytes(200)) for n in range(50)], now)
            index.expire(now - HORIZON)
            sizes.append(index.size)

    assert sizes[-1] < 1.1 * sizes[2 * HORIZON]

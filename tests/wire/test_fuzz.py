"""No input makes a decoder fail in any other way than by saying what is wrong."""

import json
import struct
import zlib
from pathlib import Path
from random import Random

import numpy as np
import pytest

from stream import config, events
from stream.core.histories import Entry, Histories
from stream.core.histories.history import unpack
from stream.core.join import hold
from stream.core.taste import TasteLearner
from stream.core.taste.scoring import TasteScorer
from stream.errors import BadMessage
from stream.kafka.interactions import read_interaction
from stream.wire import checkpoint, histories, observations, profiles, snapshots, taste

GOLDEN = Path(__file__).parent


def saved_histories(data):
    held = Histories(checkpoint.decode(data).histories)
    return [*map(held.of, held.user_ids())]


def scored(data):
    """A taste that is read must be safe for the kernels too."""
    read = taste.decode(data)
    entries = [Entry(1.0, item_id, "view") for item_id in read.item_ids]
    with np.errstate(all="ignore"):
        return TasteScorer(read, "for_you", read.item_ids).score([entries])


DECODERS = {
    "format-1/checkpoint": checkpoint.decode,
    "format-1/observations": observations.decode,
    "format-1/profile": profiles.decode,
    "format-1/snapshot": lambda data: snapshots.Assembler().add(data),
    "format-3/checkpoint": saved_histories,
    "format-3/history": lambda data: unpack(histories.decode(data)),
    "format-3/position": lambda data: histories.FORMAT.unseal(data, histories.Position),
    "format-3/taste": scored,
}
ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    10**400,
    1.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    "\0",
    [],
    [[]],
    [None],
    [10**400],
    {},
    {"topic": 1},
]
FIELDS = {
    "request_id": "r",
    "user_id": "u",
    "item_id": "a",
    "items": ["a"],
    "active": True,
    "features": [1.0],
    "segment": "s",
    "size": 1,
    "visible": 1,
    "candidates": ["a"],
    "propensities": [1],
    "timestamp": "2025-01-01T00:00:00Z",
    "reply_to": {"topic": "t"},
    "kind": "view",
    "value": 1,
    "event_id": "e",
    "merge_from": "v",
    "embedding": [1.0],
    "taste": "0" * 8,
    "unverified": True,
    "error": {"code": "c", "message": "m"},
}


def mutate(data, random):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at = random.randrange(min(len(data), random.choice([300, len(data)])) or 1)
        data[at : at + random.choice([0, 1, 1, 1, 8, len(data)])] = random.randbytes(
            random.randint(0, 2)
        )
    return bytes(data)


def resealed(data):
    return data[:4] + struct.pack("<HI", 1, zlib.crc32(data[10:], 1)) + data[10:]


@pytest.mark.parametrize("name", DECODERS)
def test_any_damage_is_caught_by_the_checksum(name):
    random, whole = Random(0), (GOLDEN / name).read_bytes()
    for damaged in {mutate(whole, random) for _ in range(1000)} - {whole}:
        with pytest.raises(BadMessage):
            DECODERS[name](damaged)


@pytest.mark.parametrize("name", DECODERS)
def test_damage_under_a_good_checksum_is_read_or_refused(name):
    random, whole, refused = Random(1), (GOLDEN / name).read_bytes(), 0
    for _ in range(3000):
        try:
            DECODERS[name](resealed(mutate(whole, random)))
        except BadMessage:
            refused += 1
    assert refused > 1000


@pytest.mark.parametrize(
    "kind", [events.Request, events.Response, events.Impression, events.Click, events.Item]
)
def test_any_message_is_read_or_refused_and_either_can_be_written_out(kind):
    random, outcomes = Random(2), set()
    for _ in range(4000):
        data = json.dumps(FIELDS | {random.choice(list(FIELDS)): random.choice(ODD)}).encode()
        data = mutate(data, random) if random.random() < 0.3 else data
        try:
            message = events.decode(data, kind)
        except BadMessage as error:
            outcomes.add(error.reason)
            events.encode([error.detail, *events.salvage(data)])
            continue
        outcomes.add("read")
        events.encode(message)
        if kind in (events.Impression, events.Response, events.Click):
            hold(message, events.seconds(message.timestamp or 0), 0, None)
    assert outcomes == {"read", "invalid", "malformed"}


@pytest.mark.parametrize("without", ["merge_from", "item_id"])
def test_any_record_of_interactions_is_refused_or_can_join_a_history(without):
    random, outcomes, tastes = Random(3), set(), TasteLearner(config.load().learner)
    names = "user_id", "item_id", "merge_from", "kind", "value", "timestamp", "event_id"
    fields = {name: FIELDS[name] for name in names if name != without}
    for _ in range(3000):
        data = json.dumps(fields | {random.choice(list(fields)): random.choice(ODD)}).encode()
        try:
            message = read_interaction(mutate(data, random) if random.random() < 0.3 else data)
        except BadMessage as error:
            outcomes.add(error.reason)
        else:
            outcomes.add("read")
            tastes.add([(message, 1.8e9)])
    assert outcomes == {"read", "invalid", "malformed"}
    for key, packed in tastes.histories.table.items():
        assert key.encode() and histories.decode(histories.encode(packed)) == packed

"""No input makes a decoder fail in any other way than by saying what is wrong."""

import json
import struct
import zlib
from pathlib import Path
from random import Random

import pytest

from stream import events
from stream.core.join import hold
from stream.errors import BadMessage
from stream.wire import checkpoint, observations, profiles, snapshots

GOLDEN = Path(__file__).parent / "format-1"
DECODERS = {
    "checkpoint": checkpoint.decode,
    "observations": observations.decode,
    "profile": profiles.decode,
    "snapshot": lambda data: snapshots.Assembler().add(data),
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

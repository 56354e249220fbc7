"""Compares a checkpoint with what was sent. It reads the file by the docs, not with the product."""

import struct
import zlib
from array import array

import msgspec


def learned(folder):
    """From the newest checkpoint, for each model and item: (rows, clicks)."""
    data = max(folder.glob("*.checkpoint")).read_bytes()
    magic, version, checksum = struct.unpack_from("<4sHI", data)
    assert (magic, checksum) == (b"CScp", zlib.crc32(data[10:], version))
    fields = msgspec.msgpack.decode(data[10:])
    return [_counts(model) for model in (fields, *fields.get("challengers", {}).values())]


def _counts(fields):
    dtype, _, packed = fields["state"]["counts"]
    assert dtype == "<i8"
    counts = array("q", packed)
    return dict(zip(fields["item_ids"], zip(counts[::2], counts[1::2], strict=True), strict=True))


def compare(counts, rows, clicks):
    """Rows too few and too many, and the clicks that are off where the rows are right."""
    lost = duplicated = wrong = 0
    for item in counts.keys() | rows.keys():
        got_rows, got_clicks = counts.get(item, (0, 0))
        lost += max(0, rows.get(item, 0) - got_rows)
        duplicated += max(0, got_rows - rows.get(item, 0))
        if got_rows == rows.get(item, 0):
            wrong += abs(got_clicks - clicks.get(item, 0))
    return {"lost": lost, "duplicated": duplicated, "wrong": wrong}

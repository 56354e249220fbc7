"""Request ids that prove which list was served, to any ranker that has the same secret key.

An id is 32 bytes in hex: the time (4), a random part (10), a digest of the list (8), and a
signature of those three (10). Nothing is stored, and nothing in it tells of the user.
"""

import os
import re
from collections.abc import Sequence
from hashlib import blake2b
from hmac import compare_digest

from stream import events

_FORM = re.compile(r"[0-9a-f]{64}")
_STAMP, _DIGEST, _SIGNATURE = slice(0, 4), slice(14, 22), slice(22, 32)


class RequestIds:
    """Makes and checks signed request ids."""

    def __init__(self, secret_key: str, lifetime_s: float) -> None:
        self._key = blake2b(secret_key.encode(), person=b"request ids").digest()
        self._lifetime_s = lifetime_s

    def make(self, items: Sequence[str], now: float) -> str:
        signed = int(now).to_bytes(4) + os.urandom(10) + self._digest(items)
        return (signed + self._sign(signed)).hex()

    def flaw(self, request_id: str, items: Sequence[str] | None, now: float) -> str | None:
        """Say why the id, with this list if one is given, is not one that was served lately."""
        raw = bytes.fromhex(request_id) if _FORM.fullmatch(request_id) else b""
        if not compare_digest(raw[_SIGNATURE], self._sign(raw[: _SIGNATURE.start])):
            return "its request_id is not one that /v1/rank made"
        if now - self.served_at(request_id) > self._lifetime_s:
            return "its carousel was served more than join.horizon ago"
        if items is not None and raw[_DIGEST] != self._digest(items):
            return "its items are not the whole list that was served, in its order"
        return None

    def served_at(self, request_id: str) -> int:
        """Return the time of an id that has no flaw."""
        return int.from_bytes(bytes.fromhex(request_id)[_STAMP])

    def _digest(self, items: Sequence[str]) -> bytes:
        # Keyed, so that no one can search for two lists that share one.
        return blake2b(events.encode(items), digest_size=8, key=self._key, person=b"list").digest()

    def _sign(self, signed: bytes) -> bytes:
        return blake2b(signed, digest_size=10, key=self._key).digest()

"""The token by which a server vouches for a user's id to the HTTP API."""

import hmac

from stream.errors import CarouselError
from stream.values import Id, one_id


def user_token(user_id: Id, secret_key: str) -> str:
    """Return the `user_token` with which a page may read and feed this user's history."""
    if not secret_key:
        raise CarouselError("A user_token is made with http.secret_key, which is empty here.")
    return hmac.digest(secret_key.encode(), one_id(user_id).encode(), "sha256").hex()

"""What the public key may send and see. Each is an allow-list, so a new field starts out closed."""

from collections.abc import Iterable

from stream.events import Click, Impression, Response
from stream.services.ranker.http.request_ids import RequestIds
from stream.services.ranker.http.route import Refusal

REQUEST_FIELDS = frozenset(
    {
        "request_id",  # accepted and replaced, as it might be that of another's carousel
        "user_id",
        "features",
        "segment",
        "attributes",
        "context_items",
        "tail_preference",
        "surface",
        "size",
        "visible",
        "candidates",
        "exclude",
        "rules",
        "rules.filter",
    }
)
# Features, a segment and attributes may come from the users file, so none of them goes back.
RESPONSE_FIELDS = (
    "request_id",
    "items",
    "policy",
    "model_version",
    "timestamp",
    "visible",
    "surface",
    "variant",
)
# The joiner takes all else of an impression from its response.
IMPRESSION_FIELDS = ("request_id", "items", "timestamp", "visible")
CLICK_FIELDS = ("request_id", "item_id", "timestamp")


def check_request(fields: Iterable[str]) -> None:
    if closed := set(fields) - REQUEST_FIELDS:
        raise Refusal(403, "forbidden", f"The public key may not send {min(closed)!a}.")


def response(whole: Response) -> Response:
    return Response(**{name: getattr(whole, name) for name in RESPONSE_FIELDS})


def event(sent: Impression | Click, ids: RequestIds, now: float, place: str) -> Impression | Click:
    """Return as much of an event as a page may report, or refuse it."""
    if isinstance(sent, Click) and (sent.kind not in (None, "click") or sent.value is not None):
        raise Refusal(403, "forbidden", f"{place}: the public key may send only plain clicks.")
    items = sent.items if isinstance(sent, Impression) else None
    if flaw := ids.flaw(sent.request_id, items, now):
        raise Refusal(403, "not_served", f"{place}: {flaw}.")
    fields = IMPRESSION_FIELDS if isinstance(sent, Impression) else CLICK_FIELDS
    return type(sent)(**{name: getattr(sent, name) for name in fields})

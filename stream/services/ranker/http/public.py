"""What the public key may send and see. Each is an allow-list, so a new field starts out closed."""

from collections.abc import Iterable

from stream.events import Click, Impression, Response, encode, moment, seconds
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
# No other is even read.
EVENT_FIELDS = {"request_id", "items", "visible", "item_id", "timestamp", "kind", "value"}


def check_request(fields: Iterable[str]) -> None:
    if closed := set(fields) - REQUEST_FIELDS:
        raise Refusal(403, "forbidden", f"The public key may not send {min(closed)!a}.")


def response(whole: Response) -> Response:
    return Response(**{name: getattr(whole, name) for name in RESPONSE_FIELDS})


def events(
    sent: Iterable[Impression | Click], ids: RequestIds, now: float
) -> list[Impression | Click]:
    """Return as much of a call's events as a page may report, each once, or refuse them."""
    found: dict[bytes, Impression | Click] = {}
    for at, event in enumerate(sent):
        _check(event, ids, now, f"Event {at}")
        kept: Impression | Click
        if isinstance(event, Click):
            kept = Click(event.request_id, event.item_id)
        else:  # the joiner takes all else from the response
            kept = Impression(event.request_id, event.items, visible=event.visible, single_use=True)
        found.setdefault(encode(kept), kept)
        if event.timestamp is not None:
            served = ids.served_at(event.request_id)
            kept.timestamp = moment(min(max(seconds(event.timestamp), served), now))
    return list(found.values())


def _check(event: Impression | Click, ids: RequestIds, now: float, place: str) -> None:
    if isinstance(event, Click) and (event.kind not in (None, "click") or event.value is not None):
        raise Refusal(403, "forbidden", f"{place}: the public key may send only plain clicks.")
    items = event.items if isinstance(event, Impression) else None
    if flaw := ids.flaw(event.request_id, items, now):
        raise Refusal(403, "not_served", f"{place}: {flaw}.")

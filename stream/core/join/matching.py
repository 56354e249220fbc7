"""Which clicks and which response belong to an impression.

The driver decides when: it adds clicks and responses as they come, closes an impression once all
of its window has been added, and expires what no impression can claim any more.
"""

from collections import OrderedDict, deque
from collections.abc import Sequence
from sys import intern
from typing import Generic, NamedTuple, TypeVar

from msgspec import Struct

from stream.core.observation import Observation, pack
from stream.events import Click, Impression, Response

Event = TypeVar("Event", Impression, Click, Response)
Origin = TypeVar("Origin")  # where the driver found an event, for naming it in a reject


class Held(Struct, Generic[Event, Origin], gc=False):
    """An event while the join holds it."""

    event: Event
    time: float
    origin: Origin
    features: bytes | None = None
    settled: bool = False  # used or rejected, and so never needed again
    missed: bool = False  # its impression came, but at another time


class Reject(NamedTuple, Generic[Origin]):
    """An event that could not be used, and why."""

    reason: str
    detail: str
    origin: Origin


class _Closed(Struct, gc=False):
    """What is remembered of a closed impression, to know its repeats."""

    time: float
    clicked: Sequence[str]


def hold(event: Event, time: float, origin: Origin) -> Held[Event, Origin]:
    """Take an event over, and shrink it: a whole window of them may be in memory."""
    if isinstance(event, Click):
        return Held(event, time, origin)
    features, event.features = pack(event.features), None
    event.items = [*map(intern, event.items or ())]
    return Held(event, time, origin, features)


class Join(Generic[Origin]):
    """Matches the events that it has been given, by request id and by their stamps."""

    def __init__(self, window: float, visible: int) -> None:
        self.window = window
        self.visible = visible
        self.rejects: list[Reject[Origin]] = []  # for the driver to take
        # Oldest first; after `expire`, the first of each is the oldest that is still needed.
        self.clicks: deque[Held[Click, Origin]] = deque()
        self.responses: deque[Held[Response, Origin]] = deque()
        self._closed: OrderedDict[str, _Closed] = OrderedDict()
        self._clicks: dict[str, list[Held[Click, Origin]]] = {}
        self._responses: dict[str, list[Held[Response, Origin]]] = {}

    def add_click(self, click: Held[Click, Origin]) -> None:
        closed = self._closed.get(click.event.request_id)
        if closed and self._near(click.time, closed.time):
            if click.event.item_id not in closed.clicked:
                self._reject(click, "late_click", "it arrived after its window had closed")
            return
        click.missed = closed is not None
        self.clicks.append(click)
        self._clicks.setdefault(click.event.request_id, []).append(click)

    def add_response(self, response: Held[Response, Origin]) -> None:
        if response.event.items:
            self.responses.append(response)
            self._responses.setdefault(response.event.request_id, []).append(response)

    def is_clicked(self, impression: Held[Impression, Origin]) -> bool:
        return impression.event.request_id in self._clicks

    def close(self, impression: Held[Impression, Origin]) -> Observation | None:
        """The impression with its clicks, or None if it repeats one within two windows."""
        shown, time = impression.event, impression.time
        earlier = self._closed.pop(shown.request_id, None)
        if earlier and abs(time - earlier.time) <= 2 * self.window:
            self._closed[shown.request_id] = _Closed(time, earlier.clicked)
            return None
        slots = self._claim_clicks(impression)
        clicked = [shown.items[slot] for slot in slots] or ()
        self._closed[shown.request_id] = _Closed(time, clicked)
        observation = Observation(
            request_id=shown.request_id,
            time=time,
            items=shown.items,
            clicked=slots,
            visible=min(shown.visible or self.visible, len(shown.items)),
            user_id=shown.user_id or None,
            features=impression.features,
            segment=shown.segment,
            variant=shown.variant,
            propensities=shown.propensities,
            attributes=shown.attributes,
            context_items=shown.context_items,
        )
        self._claim_response(observation, shown.visible)
        if observation.propensities is not None:
            chances = observation.propensities[: len(shown.items)]
            observation.propensities = chances if len(chances) >= observation.visible else None
        return observation

    def expire(self, before: float) -> float:
        """Let go of clicks and responses stamped before a time. Returns the newest such click's."""
        newest = float("-inf")
        while self.clicks and (self.clicks[0].settled or self.clicks[0].time < before):
            click = self.clicks.popleft()
            if not click.settled:
                newest = max(newest, click.time)
                _release(self._clicks, click)
                if click.missed:
                    self._reject(click, "late_click", "it is stamped outside its window")
                else:
                    self._reject(click, "no_impression", "no impression has its request_id")
        while self.responses and (self.responses[0].settled or self.responses[0].time < before):
            if not (response := self.responses.popleft()).settled:
                _release(self._responses, response)
        return newest

    def forget(self, before: float) -> None:
        """Stop watching for repeats of the impressions stamped before a time."""
        while self._closed and next(iter(self._closed.values())).time < before:
            self._closed.popitem(last=False)

    def _claim_clicks(self, impression: Held[Impression, Origin]) -> list[int]:
        shown, slots = impression.event, set()
        for click in tuple(self._clicks.get(shown.request_id, ())):
            if not self._near(click.time, impression.time):
                click.missed = True
                continue
            _release(self._clicks, click)
            if click.event.item_id in shown.items:
                slots.add(shown.items.index(click.event.item_id))
            else:
                self._reject(click, "item_not_shown", "its impression does not hold that item")
        return sorted(slots)

    def _claim_response(self, observation: Observation, visible: int | None) -> None:
        held = self._responses.get(observation.request_id, ())
        responses = [response for response in held if self._near(response.time, observation.time)]
        if not responses:
            return
        # A request can be answered twice, with two lists; the one that was shown is the one meant.
        length = len(observation.items)
        shown = [r for r in responses if (r.event.items or [])[:length] == observation.items]
        response = (shown or responses)[0]
        observation.user_id = observation.user_id or response.event.user_id
        observation.features = observation.features or response.features
        if observation.segment is None:
            observation.segment = response.event.segment
        if observation.attributes is None:
            observation.attributes = response.event.attributes
        if observation.context_items is None:
            observation.context_items = response.event.context_items
        if visible is None and response.event.visible:
            observation.visible = min(response.event.visible, length)
        if shown:
            observation.policy = response.event.policy
            observation.propensities = observation.propensities or response.event.propensities
        for response in responses:
            _release(self._responses, response)

    def _near(self, time: float, other: float) -> bool:
        return abs(time - other) <= self.window

    def _reject(self, click: Held[Click, Origin], reason: str, why: str) -> None:
        detail = f"click on {click.event.item_id!r} in {click.event.request_id!r}: {why}"
        self.rejects.append(Reject(reason, detail, click.origin))


def _release(index: dict[str, list[Held[Event, Origin]]], held: Held[Event, Origin]) -> None:
    held.settled, held.features = True, None
    request_id = held.event.request_id
    if others := [other for other in index.pop(request_id) if other is not held]:
        index[request_id] = others

"""Sends a file's interactions to their topic."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from math import inf

from msgspec import Struct, field

from stream import events
from stream.config.services import TopicSettings
from stream.core.histories.history import VIEW
from stream.errors import CarouselError
from stream.events import Interaction
from stream.files.interactions import by_user
from stream.kafka import topics
from stream.kafka.interactions import record_key
from stream.kafka.transport import Broker, deliver
from stream.services.items import read_catalogue

_BATCH = 20_000  # are acknowledged before more are sent, so that an outage ends the command


class Loaded(Struct):
    """What `carousel interactions load --json` prints."""

    interactions: int = 0
    users: int = 0
    without_user: int = 0
    kinds: Counter[str] = field(default_factory=Counter)
    first: str = ""
    last: str = ""
    in_the_future: int = 0
    outside_catalogue: int = 0
    outside_example: str | None = None


def load_interactions(
    broker: Broker,
    names: TopicSettings,
    interactions: Iterable[Interaction],
    now: float,
    on_sent: Callable[[int, int], None],
) -> Loaded:
    """Read all of them, and only then send them. `on_sent` gets the count so far, and the total.

    They go user by user, as the updater rewrites a history for each batch that adds to it.
    """
    topics.create_missing(broker, names, ["interactions"])
    known, loaded = read_catalogue(broker, names).attributes, Loaded()
    with by_user(_counted(interactions, loaded, known, now)) as ordered:
        writer, topic, user_id = broker.writer(), names.name("interactions"), None
        try:
            for sent, each in enumerate(ordered, 1):
                loaded.users += each.user_id != user_id
                user_id = each.user_id
                writer.send(topic, events.encode(each), record_key(each).encode())
                if sent % _BATCH == 0 or sent == loaded.interactions:
                    deliver(writer)
                    on_sent(sent, loaded.interactions)
        except CarouselError as error:
            raise CarouselError(f"{error} Load it again: a repeat changes nothing.") from None
    return loaded


def _counted(
    interactions: Iterable[Interaction], loaded: Loaded, known: Collection[str], now: float
) -> Iterator[Interaction]:
    first, last = inf, 0.0
    for each in interactions:
        time = events.seconds(each.timestamp or now)
        first, last = min(first, time), max(last, time)
        loaded.interactions += 1
        loaded.without_user += not each.user_id
        loaded.kinds[each.kind or VIEW] += 1
        loaded.in_the_future += time > now
        if each.item_id not in known:
            loaded.outside_catalogue += 1
            loaded.outside_example = loaded.outside_example or each.item_id
        yield each
    if loaded.interactions:
        loaded.first, loaded.last = (f"{events.moment(at):%FT%TZ}" for at in (first, last))

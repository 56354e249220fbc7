"""When events are due, and how the time is told from offsets."""

from math import inf

from stream.core.join import hold
from stream.core.join.waiting import Waiting
from stream.core.join.watermark import Watermarks
from stream.events import Click, Impression, Response

ROOMY = 10**9


def queue(waiting, event, offset, arrival):
    name = type(event).__name__.lower()
    waiting.add(hold(event, arrival, arrival, None), name, offset, arrival, size=0)


def sizes(taken):
    return {
        name: (len(e.impressions), len(e.clicks), len(e.responses)) for name, e in taken.items()
    }


def test_impression_leaves_after_the_wait_with_all_of_its_request():
    waiting = Waiting(wait=10)
    queue(waiting, Response("a", items=["x"]), 0, arrival=0)
    queue(waiting, Response("unviewed", items=["x"]), 1, arrival=0)
    queue(waiting, Impression("a", ["x"]), 5, arrival=1)
    queue(waiting, Click("a", "x"), 7, arrival=9)
    read = {"response": 2, "impression": 6, "click": 8}

    assert waiting.take_due(10.9, ROOMY) == {}
    assert waiting.settled(read) == {"response": 0, "impression": 5, "click": 7}
    assert sizes(waiting.take_due(11, ROOMY)) == {"a": (1, 1, 1)}
    assert waiting.settled(read) == read | {"response": 1}
    assert sizes(waiting.take_due(20, ROOMY)) == {"unviewed": (0, 0, 1)}
    assert (waiting.impression_bytes, waiting.other_bytes, waiting.settled(read)) == (0, 0, read)


def test_when_memory_is_short_responses_leave_early_and_without_their_impression():
    waiting = Waiting(wait=10)
    queue(waiting, Impression("a", ["x"]), 0, arrival=0)
    for offset, name in enumerate("ab"):
        queue(waiting, Response(name, items=["x"]), offset, arrival=0)

    assert sizes(waiting.take_due(-inf, room=2000)) == {"a": (0, 0, 1)}
    assert waiting.impressions == 1


def test_watermark_is_the_last_time_whose_ends_have_all_been_reached():
    marks = Watermarks()
    for now, ends in enumerate([(2, 0), (2, 0), (5, 1), (5, 3)], 10):
        marks.note(dict(zip("ab", ends, strict=True)), now)

    assert marks.watermark({"a": 1, "b": 3}) == -inf
    assert marks.watermark({"a": 4, "b": 3}) == 11
    assert marks.watermark({"a": 5, "b": 2}) == 12
    assert marks.watermark({"b": 3}) == 13
    assert [marks.arrival("a", at, now=99) for at in (1, 2, 5)] == [(10, 2), (12, 5), (99, inf)]

    marks.prune({"a": 5, "b": 2})
    assert marks.watermark({"a": 5, "b": 2}) == 12

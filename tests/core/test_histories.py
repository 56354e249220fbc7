from contextlib import suppress
from itertools import permutations
from random import Random

import pytest

from stream import limits
from stream.core.histories import Entry, Histories, History
from stream.core.histories.history import pack, unpack
from stream.events import Interaction


def held(histories, user_id):
    return [(entry.time, entry.item_id) for entry in histories.of(user_id).entries]


def add(histories, user_id, **times):
    histories.add((user_id, Entry(float(time), item, "view")) for item, time in times.items())


@pytest.mark.parametrize("seed", range(5))
def test_any_order_batches_and_repeats_give_the_same_bytes(seed, monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_ENTRIES", 15)
    random = Random(seed)
    entries = [
        (
            random.choice(["u", "v", None]),
            Entry(float(random.randrange(20)), *map(random.choice, ["abc", ["view", "buy"]])),
        )
        for _ in range(80)
    ]
    at_once, one_by_one = Histories(), Histories()
    at_once.add(entries)
    for each in random.sample(2 * entries, 160):
        one_by_one.add([each])

    assert one_by_one.table == at_once.table
    latest = sorted({(e.time, e.item_id, e.kind) for user, e in entries if user == "u"})[-15:]
    assert held(at_once, "u") == [entry[:2] for entry in latest]


def test_a_repeat_is_no_change():
    histories = Histories()
    add(histories, "u", a=1, b=2)
    add(histories, "u", b=2)
    assert histories.changes == 2


@pytest.mark.parametrize("times", [(5, 9), (9, 5)])
def test_an_event_id_is_one_entry_at_its_earliest_time_and_an_order_may_share_one(times):
    histories = Histories()
    for time in times:
        histories.add(
            ("u", Entry(float(time), item, "purchase", event_id="order-1")) for item in "ab"
        )
    assert held(histories, "u") == [(5, "a"), (5, "b")]


def test_a_stamp_in_the_future_takes_its_arrival_and_is_still_known_again():
    histories, ahead = Histories(), Interaction("a", "u", timestamp=5_000)
    for arrival in (100.5, 200, 6_000):
        histories.add([("u", Entry.of(ahead, arrival))])
    assert held(histories, "u") == [(100, "a")]


STEPS = {
    "before the sign-in": lambda h: add(h, "visitor", a=1),
    "sign-in": lambda h: h.merge("ann", "visitor", 2),
    "between": lambda h: add(h, "visitor", b=3),
    "another's sign-in": lambda h: h.merge("bo", "visitor", 4),
    "after": lambda h: add(h, "visitor", c=5),
    "accounts joined": lambda h: h.merge("ann-2", "ann", 6),
}


def test_what_a_visitor_did_goes_to_the_next_sign_in_whenever_it_arrives():
    for order in permutations(STEPS):
        if order.index("sign-in") < order.index("another's sign-in"):  # as on one partition
            histories = Histories()
            for step in 2 * order:
                STEPS[step](histories)
            found = {user: held(histories, user) for user in ("visitor", "ann", "ann-2", "bo")}
            assert found == {
                "visitor": [(5, "c")],
                "ann": [],
                "ann-2": [(1, "a")],
                "bo": [(3, "b")],
            }


def test_a_merge_that_is_late_or_repeated_leaves_what_a_later_one_brought():
    histories = Histories()
    add(histories, "visitor", a=1)
    add(histories, "ann", b=1)
    histories.merge("ann", "visitor", 3)
    histories.merge("ann-2", "ann", 2)
    assert (held(histories, "ann"), held(histories, "ann-2")) == ([(1, "a")], [(1, "b")])


@pytest.mark.parametrize("writes", range(6))
def test_a_deletion_finds_what_a_merge_that_was_cut_short_has_moved(writes):
    class Failing(dict):
        left = -1

        def __setitem__(self, key, value):
            if not self.left:
                raise OSError
            self.left -= 1
            super().__setitem__(key, value)

    histories = Histories(table := Failing())
    add(histories, "visitor", a=1)
    histories.merge("ann-2", "ann", 3)
    table.left = writes
    with suppress(OSError):
        histories.merge("ann", "visitor", 2)
    table.left = -1

    assert not held(histories, "ann-2") or histories.merged_ids("ann", 4) == {"visitor"}
    histories.forget("visitor", 4)
    assert held(histories, "ann-2") == []


def test_a_circle_of_merges_that_arrives_backwards_loses_nothing():
    histories = Histories()
    add(histories, "a", x=1)
    histories.merge("a", "b", 3)
    histories.merge("b", "a", 2)
    assert (held(histories, "a"), held(histories, "b")) == ([(1, "x")], [])


def test_merges_in_a_circle_end():
    histories = Histories()
    histories.merge("b", "a", 2)
    histories.merge("a", "b", 3)
    histories.merge("a", "a", 4)
    add(histories, "a", x=1)
    assert (held(histories, "a"), held(histories, "b")) == ([(1, "x")], [])


def test_forgetting_a_visitor_reaches_into_the_user_and_leaves_no_trace_of_the_id():
    histories = Histories()
    add(histories, "visitor", a=1)
    add(histories, "ann", b=1)
    histories.merge("ann", "visitor", 2)
    histories.merge("ann-2", "ann", 3)
    assert histories.merged_ids("ann-2", 3) == {"ann", "visitor"}
    assert histories.merged_ids("ann-2", 2.5) == set()

    histories.forget("visitor", 4)
    assert held(histories, "ann-2") == [(1, "b")]
    assert not any(b"visitor" in key.encode() + value for key, value in histories.table.items())


def test_forgetting_keeps_what_came_later():
    histories = Histories()
    add(histories, "u", a=1, b=9)
    histories.forget("u", 5)
    assert held(histories, "u") == [(9, "b")]
    histories.forget("u", 9)
    assert not histories.table


def test_a_history_of_the_longest_ids_fits_a_record_and_keeps_its_latest():
    long = "😀" * limits.ID_LENGTH
    entries = [Entry(float(n), long, long, 1.0, long, long, long) for n in range(1_000)]
    packed = pack(History(entries))
    assert len(packed) < limits.RECORD_BYTES and unpack(packed).entries[-1] == entries[-1]

"""Backtests with taste, on logs of uniformly random lists whose chances of a click are known."""

from random import Random

import numpy as np
import pytest

from stream.core.histories import Histories
from stream.files import checkpoints
from stream.offline.replay.backtest import Backtest
from tests.offline.replay.logs import T0, click, impression, refusal, replay, write

ITEMS = [f"i{n:02}" for n in range(20)]
GENRES, SLOTS = 4, 3
LIKED, OTHER, FLAT = 0.5, 0.05, 0.15  # chances of a click
DEFAULT = "logistic-ts"
PLAIN = ("--set", "models.plain.taste=false")


def view(user, item, at):
    return {"type": "interaction", "user_id": user, "item_id": item, "timestamp": T0 + at}


def merge(user, visitor, at):
    return {"type": "merge", "user_id": user, "merge_from": visitor, "timestamp": T0 + at}


def carousel(name, at, items, **fields):
    return impression(name, at, items, propensities=[1 / len(ITEMS)] * SLOTS, **fields)


def genre(name):
    return int(name[1:]) % GENRES


def chance(user, item):
    return LIKED if genre(user) == genre(item) else OTHER


def views_by_genre(users=300):
    """The day before the carousels, each user viewed four items of their own genre."""
    random = Random(0)
    return [
        view(f"u{n}", random.choice(ITEMS[n % GENRES :: GENRES]), -86400 + n + 600 * step)
        for n in range(users)
        for step in range(4)
    ]


def carousels_by_genre(count=1500, users=300, describe=lambda user: {"user_id": user}):
    random, lines = Random(1), []
    for n in range(count):
        user, items = f"u{n % users}", random.sample(ITEMS, SLOTS)
        lines.append(carousel(f"r{n}", 60 * n, items, **describe(user)))
        clicked = [item for item in items if random.random() < chance(user, item)]
        lines += [click(f"r{n}", item, 60 * n + 5) for item in clicked]
    return lines


def estimate(result, policy=DEFAULT):
    return result["policies"][policy]["estimates"]["dr"]


def holds(interval, value):
    return interval["low"] <= value <= interval["high"]


def test_estimates_hold_the_true_values_and_taste_beats_its_absence(tmp_path, monkeypatch):
    earned, add = {DEFAULT: [], "plain": [], "random": []}, Backtest.add

    def watched(backtest, logged):
        for name, lists in add(backtest, logged).items():
            for seen, own in zip(logged.observations, lists, strict=True):
                earned[name] += [chance(seen.user_id, ITEMS[item]) for item in own]

    monkeypatch.setattr(Backtest, "add", watched)
    log = write(tmp_path / "log.jsonl", carousels_by_genre() + views_by_genre())

    result = replay(log, "--policy", ",".join(earned), *PLAIN)

    blind = (LIKED + (GENRES - 1) * OTHER) / GENRES
    assert np.mean(earned[DEFAULT]) > (LIKED + blind) / 2
    assert all(holds(estimate(result, name), np.mean(own)) for name, own in earned.items())
    assert holds(estimate(result, "plain"), blind) and holds(estimate(result, "random"), blind)
    assert estimate(result)["low"] > estimate(result, "plain")["high"]
    ours, plain, random = result["policies"].values()
    assert random["mean_weight"] == pytest.approx(1)
    # Knowing the genre, the least log-loss is 0.32; and 0.44 without.
    assert ours["log_loss"] < 0.38 < 0.43 < plain["log_loss"]


def foretold(lead):
    """Every item has the chance `FLAT`. `lead` gives lines that tell of a click and its time.

    Earlier users have each viewed one item again and again, so taste favours what a user has had.
    """
    random = Random(2)
    lines = [
        view(f"e{n}", ITEMS[n % 20], -9000 + n + 900 * k) for n in range(200) for k in range(4)
    ]
    for n in range(1200):
        items, at = random.sample(ITEMS, SLOTS), 100 * n
        lines.append(carousel(f"r{n}", at, items, user_id=f"u{n}"))
        for item in [item for item in items if random.random() < FLAT]:
            lines += [click(f"r{n}", item, at + 5), *lead(f"u{n}", item, at)]
    return lines


def viewed(seconds):
    return lambda user, item, at: [view(user, item, at + seconds)]


def merged(seconds):
    return lambda user, item, at: [
        view(f"v{user}", item, at - 20),
        merge(user, f"v{user}", at + seconds),
    ]


def clicked_elsewhere(seconds):
    def lead(user, item, at):
        earlier = impression(f"{user}/{item}", at - 20, [item], user_id=user)
        return [earlier, click(f"{user}/{item}", item, at + seconds)]

    return lead


@pytest.mark.parametrize("lead", [viewed, merged, clicked_elsewhere])
def test_what_follows_a_carousel_does_not_raise_the_estimate_as_it_would_before(tmp_path, lead):
    def estimated(seconds):
        log = write(tmp_path / "log.jsonl", foretold(lead(seconds)))
        return estimate(replay(log, "--policy", DEFAULT, "--draws", 10))

    assert holds(estimated(6), FLAT) and holds(estimated(0), FLAT)
    assert estimated(-1)["low"] > 1.5 * FLAT


def test_taste_is_built_only_from_what_came_before_a_batch(tmp_path):
    def with_a_rush(at):
        rush = [view(f"x{n}", ITEMS[0], at) for n in range(100)]
        log = write(tmp_path / "log.jsonl", carousels_by_genre(200) + views_by_genre() + rush)
        return replay(log, "--policy", DEFAULT)

    last_batch = 60 * 180  # they are of 20 carousels

    assert with_a_rush(last_batch) == with_a_rush(99_999) != with_a_rush(last_batch - 1)


def test_a_click_with_no_time_of_its_own_is_known_only_after_the_window(tmp_path):
    log = write(tmp_path / "log.jsonl", foretold(clicked_elsewhere(-20)))
    flags = "--policy", DEFAULT, "--draws", 10

    assert holds(estimate(replay(log, *flags, "--window", 21)), FLAT)
    assert estimate(replay(log, *flags, "--window", 19))["low"] > 1.5 * FLAT


def answered(lines, **fields):
    """The lines, and a response with these fields for each impression."""
    shown = [line for line in lines if line["type"] == "impression"]
    return lines + [line | {"type": "response"} | fields for line in shown]


def test_an_unverified_carousel_neither_reads_a_history_nor_feeds_one(tmp_path):
    lines = answered(foretold(viewed(-1)), unverified=True)

    result = replay(write(tmp_path / "log.jsonl", lines), "--save-model", tmp_path / "model")

    histories = Histories(checkpoints.read(tmp_path / "model").histories)
    assert holds(estimate(result), FLAT)
    assert {e.kind for u in histories.user_ids() for e in histories.of(u).entries} == {"view"}


def test_the_taste_that_was_served_changes_nothing(tmp_path):
    lines = carousels_by_genre(200) + views_by_genre()
    served = np.array([3, -2] * SLOTS, "<f2").tobytes().hex()

    without, given = (
        replay(write(tmp_path / "log.jsonl", answered(lines, **fields)), "--policy", DEFAULT)
        for fields in ({}, {"taste": served})
    )

    assert given == without


def test_a_table_of_interactions_counts_as_its_lines_do(tmp_path):
    shown, views = carousels_by_genre(200), views_by_genre()
    table = ["customer_id,sku,date"] + [
        "{user_id},{item_id},{timestamp}".format(**v) for v in views
    ]
    table = write(tmp_path / "views.csv", table)

    apart = replay(write(tmp_path / "a.jsonl", shown), "--interactions", table, "--policy", DEFAULT)

    assert apart == replay(write(tmp_path / "b.jsonl", views[::-1] + shown), "--policy", DEFAULT)
    assert apart["interactions"] == len(views)


def test_a_table_with_no_times_is_refused_and_a_line_with_none_is_rejected(tmp_path):
    untimed = {"type": "interaction", "item_id": "a"}
    log = write(tmp_path / "log.jsonl", [impression("r"), untimed, merge("u", "", 0)])
    table = write(tmp_path / "views.csv", ["user_id,item_id", "u,a"])

    first, second = replay(log)["examples"]["invalid"]

    assert "merge_from" in first["detail"] and "needs a timestamp" in second["detail"]
    assert "views.csv has no column timestamp" in refusal(log, "--interactions", table)


def test_a_restored_model_brings_its_histories_but_only_from_before_the_log(tmp_path):
    def restored(earlier, later):
        first = write(tmp_path / "first.jsonl", [impression("old", -99_999, ITEMS), *earlier])
        replay(first, "--save-model", model := tmp_path / "model")
        log = write(tmp_path / "log.jsonl", later)
        return replay(log, "--policy", DEFAULT, "--restore", model)

    shown = carousels_by_genre(300)
    later = [view(f"u{n}", ITEMS[0], n) for n in range(300)]
    later += [line for n in range(300) for line in merged(9)(f"u{n}", ITEMS[1], 0)]
    result = restored(views_by_genre(), shown)

    assert estimate(result)["low"] > estimate(restored([], shown))["high"]
    assert result == restored(views_by_genre() + later, shown)


@pytest.mark.parametrize("described", ["embedding", "words", "lines"])
def test_a_similar_row_finds_its_items_by_what_describes_them(tmp_path, described):
    def beside(user):
        return {"surface": "like", "context_items": [ITEMS[genre(user)]]}

    lines, flags = (
        carousels_by_genre(600, describe=beside),
        ["--set", "surfaces.like.source=similar"],
    )
    vectors = {item: np.eye(GENRES)[genre(item)].tolist() for item in ITEMS}
    if described == "lines":
        listed = {"type": "item", "active": True, "timestamp": T0 - 1}
        lines += [listed | {"item_id": item, "embedding": vectors[item]} for item in ITEMS]
    else:
        words = ["red wool hat", "oak desk lamp", "jazz vinyl record", "green tea tin"]
        rows = [
            {"item_id": item, "name": f"{words[genre(item)]} {item}"}
            if described == "words"
            else {"item_id": item, "embedding": vectors[item]}
            for item in ITEMS
        ]
        flags += ["--items", write(tmp_path / "items.jsonl", rows), "--set", "taste.text=name"]
    log = write(tmp_path / "log.jsonl", lines)

    result = replay(
        log, "--policy", f"{DEFAULT},plain", *PLAIN, *flags, "--save-model", tmp_path / "model"
    )

    assert estimate(result)["low"] > estimate(result, "plain")["high"]
    saved = checkpoints.read(tmp_path / "model").embeddings
    found = {item: np.frombuffer(packed, "<f4").tolist() for item, packed in saved.items()}
    assert found == ({} if described == "words" else vectors)

"""The samples in `format-2` open, whole, in every release. They are never written anew.

In the model, the item "gone" was clicked once, and retired. The id x was skipped once, and is in no
catalogue. Then d was removed. In 200 carousels of a and b, Germans, who had seen the jazz item c,
clicked a, and the French, who had seen the rock item d, clicked b. Each had one feature and a
session's id.
"""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream import Recommender, config
from stream.core.deletions import Deletion, Deletions, HashKey
from stream.core.join.matching import match
from stream.core.observation import Observation, Outcome
from stream.core.profiles import Profiles
from stream.core.rank import Responder
from stream.core.user_context import pack
from stream.events import Request
from stream.files import checkpoints
from stream.services.joiner import changelog
from stream.wire import observations
from tests.wire import test_format_1 as format_1

GOLDEN = Path(__file__).parent / "format-2"
PLAIN = config.load({"xquad.kind": "off"})


def favourites(model, *requests):
    """The item that each request most often gets first."""
    responder = Responder(PLAIN.ranker, model, {"a", "b"}, Profiles(1), np.random.default_rng(0))
    lists = (responder.respond([request] * 25, 0).responses for request in requests)
    return [max("ab", key=[each.items[0] for each in responses].count) for responses in lists]


def saved_model():
    return checkpoints.read(GOLDEN / "checkpoint").learner(PLAIN.learner).model()


def served_model():
    return format_1.snapshot((GOLDEN / "snapshot").read_bytes()).model


@pytest.mark.parametrize("read", [saved_model, served_model])
def test_model(read):
    model = read()

    assert list(model.item_ids) == ["a", "b", "c", "d", "x"]
    assert model.item_states() == {"active": 3, "removed": 1, "outside": 1}
    assert [column.value for column in model.item_columns] == ["jazz", "rock"]
    assert (model.width, list(model.capped)) == (5, [("user", "session")])
    countries = (Request("r", attributes={"country": name}) for name in ("DE", "FR"))
    contexts = (Request("r", context_items=[name]) for name in "cd")
    assert favourites(model, *countries, *contexts) == ["a", "b", "a", "b"]


def test_numbers():
    saved = checkpoints.read(GOLDEN / "checkpoint")
    served = format_1.snapshot((GOLDEN / "snapshot").read_bytes())

    assert (saved.format, saved.version, saved.totals) == (2, 7, (402, 201))
    assert (served.version, served.checkpoint, served.rows, served.clicks) == (8, 7, 402, 201)
    assert (saved.settings["items.retire_after"], saved.settings["xquad.lambda"]) == (10, "auto")


def test_a_checkpoint_of_either_format_goes_on_with_a_new_attribute(tmp_path):
    shown = [
        {"request_id": n, "items": ["a"], "attributes": {"os": "ios"}, "timestamp": 1_700_000_022}
        for n in range(10)
    ]
    for folder, width, rows in ((format_1.GOLDEN, 2, 80), (GOLDEN, 5, 402)):
        loaded = Recommender.load(folder / "checkpoint")
        loaded.learn(shown)
        loaded.save(tmp_path / "model")

        saved = checkpoints.read(tmp_path / "model")
        assert (saved.width, saved.totals[0]) == (width + 1, rows + 10)


def test_a_snapshot_of_format_1_serves_requests_with_the_new_fields():
    model = format_1.snapshot((format_1.GOLDEN / "snapshot").read_bytes()).model
    new = {"attributes": {"country": "DE"}, "context_items": ["c"], "visible": 1}

    requests = (Request("r", features=[sign, 1], **new) for sign in (1, -1))

    assert favourites(model, *requests) == ["a", "b"]


def test_a_carousel_its_correction_and_its_withdrawal():
    fields = {"user_id": "u", "features": pack([0.5]), "segment": "s", "policy": "p"}
    fields |= {"variant": "v", "attributes": {"os": "ios"}, "context_items": ["c"]}
    skipped = Observation("r", 100.0, ["a", "b"], [], 1, **fields)
    purchase = Outcome(1, "purchase", 9.5)
    bought = Observation("r", 100.0, ["a", "b"], [1], 1, outcomes=[purchase], **fields)

    source, partition, emissions, _ = observations.decode((GOLDEN / "observations").read_bytes())

    expected = [(7, None, skipped, None), (8, skipped, bought, (7, 7)), (9, bought, None, (7, 8))]
    assert (source, partition) == ("run", 3)
    assert msgspec.json.encode(emissions) == msgspec.json.encode(expected)


def test_what_a_joiner_writes_for_other_joiners():
    (stored,) = changelog.decode((GOLDEN / "join-entries").read_bytes()).entries
    entry = changelog.decode_entry(stored.value)
    progress = changelog.decode((GOLDEN / "join-progress").read_bytes()).progress

    (seen,) = match(entry.events, entry.settings).observations
    assert (seen.user_id, seen.features, seen.attributes) == ("u", pack([0.5]), {"os": "ios"})
    assert (seen.clicked, entry.events.clicks[0].event.value, entry.stamps) == ([1], 9.5, (7, 8))
    assert changelog.decode_forwarded((GOLDEN / "forwarded").read_bytes()) == entry.events
    assert (progress.settled, progress.next_stamp) == ({"clicks": 6}, 9)
    assert progress.inheritance.unjoined == 4


def test_an_inherited_observation_in_an_entry_with_a_later_click_and_as_it_is_forwarded():
    (stored,) = changelog.decode((GOLDEN / "join-entries-inherited").read_bytes()).entries
    forwarded = changelog.decode_forwarded((GOLDEN / "forwarded-inherited").read_bytes())
    user = {"user_id": "u", "features": b"1234", "segment": "s"}
    old = Observation("r", 100.0, list("abcd"), [1], 2, "p", "B", [0.5] * 4, **user)

    assert forwarded.inherited == [old]
    old.clicked = [1, 3]
    entry = changelog.decode_entry(stored.value)
    for each in (entry, changelog.decode_entry(changelog.encode_entry(entry))):
        assert match(each.events, each.settings) == ([old], [])


def test_a_deletion_still_covers_its_user():
    deletions = Deletions("key")
    deletion = msgspec.json.decode((GOLDEN / "deletion.json").read_bytes(), type=Deletion)
    deletions.add(deletion, key := HashKey("key"))

    assert deletion.key == key.check
    assert [deletions.covers(*e) for e in [("u", 200), ("u", 300), ("v", 200)]] == [1, 0, 0]

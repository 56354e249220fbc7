"""What `export` has ever written must go on opening. Add to these lines; never change them."""

from stream import events
from stream.core.histories import Entry, Histories
from stream.files import checkpoints
from stream.files.logs.messages import log_line
from tests.offline.replay.logs import rows, write

FIRST_FORM = [
    '{"type":"impression","request_id":"r","items":["a","b"],"timestamp":"2026-03-04T12:00:01Z",'
    '"visible":1,"variant":"B"}',
    '{"type":"response","request_id":"r","user_id":"u","items":["a","b"],"policy":"random",'
    '"model_version":3,"timestamp":"2026-03-04T12:00:00.500000Z","features":[0.5,-1.0],'
    '"segment":"s","propensities":[0.5,0.5]}',
    '{"type":"response","request_id":"x","timestamp":"2026-03-04T12:00:00Z",'
    '"error":{"code":"invalid","message":"no user_id"}}',
    '{"type":"click","request_id":"r","item_id":"b","timestamp":"2026-03-04T12:00:02Z"}',
]
WITH_HISTORIES = [
    '{"type":"interaction","item_id":"a","user_id":"v","kind":"purchase","value":9.5,'
    '"timestamp":"2026-03-04T11:00:00Z","event_id":"order-1/a"}',
    '{"type":"merge","user_id":"u","merge_from":"v","timestamp":"2026-03-04T11:30:00Z"}',
    '{"type":"item","item_id":"a","active":true,"embedding":[1.0],'
    '"timestamp":"2026-03-04T10:00:00Z"}',
]


def test_an_exported_log_still_opens(tmp_path):
    result, found = rows(write(tmp_path / "log.jsonl", FIRST_FORM))
    assert found == [("r", "a", 1, 0), ("r", "b", 2, 1)]
    assert (result["with_features"], result["with_propensities"], result["rejected"]) == (1, 1, {})


def test_exported_interactions_merges_and_embeddings_still_open(tmp_path):
    log = write(tmp_path / "log.jsonl", FIRST_FORM + WITH_HISTORIES)

    result, _ = rows(log, "--save-model", tmp_path / "model")

    saved = checkpoints.read(tmp_path / "model")
    assert (result["interactions"], result["merges"], result["rejected"]) == (1, 1, {})
    assert Histories(saved.histories).of("u").entries == [
        Entry(1_772_622_000, "a", "purchase", 9.5, "order-1/a", visitor="v"),
        Entry(1_772_625_601, "b", "click", request_id="r"),
    ]
    assert saved.embeddings == {"a": b"\0\0\x80\x3f"}


def test_export_writes_that_form():
    assert log_line(events.Merge("u", "v"), 1_772_623_800).decode() == WITH_HISTORIES[1] + "\n"
    assert log_line(events.Click("r", "b"), 1_772_625_602).decode() == FIRST_FORM[-1] + "\n"

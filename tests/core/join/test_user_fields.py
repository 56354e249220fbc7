import pytest

from stream.core.join import Join, hold
from stream.events import Impression, Response
from stream.wire import observations

ASKED = {"attributes": {"country": "DE"}, "context_items": ["x"], "visible": 1}
OWN = {"attributes": {"age": 3.0, "tags": ["t"]}, "context_items": [], "visible": 3}


@pytest.mark.parametrize(("given", "expected"), [({}, ASKED), (OWN, OWN)])
def test_stored_observation_has_the_impressions_fields_or_else_its_responses(given, expected):
    join = Join(window=60, visible=2)
    join.add_response(hold(Response("r", items=["a", "b", "c"], **ASKED), 0, ""))
    seen = join.close(hold(Impression("r", ["a", "b", "c"], **given), 1, ""))
    bare = join.close(hold(Impression("other", ["a"]), 1, ""))

    (record,) = observations.encode(observations.Stamped("id", 0, [0, 1], [seen, bare]))
    stored, stored_bare = observations.decode(record).observations

    assert {name: getattr(stored, name) for name in expected} == expected
    assert stored_bare == bare

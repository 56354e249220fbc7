"""Every field of the user goes wherever a user goes, so that a new one cannot be left out."""

import pytest

from stream import events
from stream.client import Carousel
from stream.client.call import RequestOptions
from stream.core.columns import Column, UserColumns
from stream.core.features import FeatureSource
from stream.core.observation import Observation
from stream.core.user_context import UserContext, pack, strip
from stream.events import Impression, Request, Response
from stream.wire import observations
from stream.wire.observations import Emission

SENT = {
    "user_id": "ann",
    "features": [1.0, 2.0],
    "segment": "vip",
    "attributes": {"age": 30.0},
    "context_items": ["a"],
}
KEPT = SENT | {"features": pack([1, 2])}


def test_the_table_the_context_and_the_client_have_the_same_fields():
    assert [*events.OF_THE_USER] == [*UserContext.__struct_fields__] == [*SENT]
    assert {"user_id", *RequestOptions.__annotations__} >= SENT.keys()
    assert events.user_fields(Carousel([], **SENT)) == SENT


@pytest.mark.parametrize(
    "message", [Request("r", **SENT), Response("r", **SENT), Impression("r", ["a"], **SENT)]
)
def test_a_message_gives_every_field_until_it_is_stripped(message):
    merged = UserContext()
    merged.merge(message)
    assert UserContext.of(message) == merged == UserContext(**KEPT)

    strip(message)

    assert UserContext.of(message) == UserContext()


def test_what_is_known_wins_a_merge_even_if_it_is_empty_but_an_empty_id_is_no_id():
    own = {"features": pack([3]), "segment": "", "attributes": {}, "context_items": []}
    user = UserContext(user_id="", **own)

    user.merge(UserContext(**KEPT))

    assert user == UserContext(user_id="ann", **own)


def test_single_attributes_are_filled_in_and_their_source_stays_as_it_was():
    user = UserContext(attributes={"age": None, "country": "FR"})
    filed = UserContext(attributes={"age": 30, "country": "DE", "plan": "free"})

    user.merge_attributes(filed)

    assert user.attributes == {"age": 30, "country": "FR", "plan": "free"}
    assert filed.attributes["country"] == "DE"


def test_a_user_gets_a_copy_of_the_users_file_s_attributes():
    user, filed = UserContext(user_id="ann"), UserContext(attributes={"age": 30})

    FeatureSource({"ann": filed}.get).complete([user], UserColumns())

    assert user.attributes == filed.attributes and user.attributes is not filed.attributes


def test_every_field_is_stored_with_an_observation():
    emission = Emission(0, None, Observation("r", 1.0, ["a"], [], 1, **KEPT))

    (record,) = observations.encode("source", 0, [emission])

    assert observations.decode(record).emissions == [emission]


@pytest.mark.parametrize("user", [UserContext(**KEPT), Request("r", **SENT)])
def test_a_context_and_a_message_give_the_same_columns(user):
    named = [Column("user", "age"), Column("user", "surface", "home")]
    columns = UserColumns([*UserColumns.of_features(2).columns, *named], [2])

    assert columns.encode([user], {}, ["home"]).features.tolist() == [[1, 2, 30, 1]]

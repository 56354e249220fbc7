import pytest

from stream import config
from stream.config import recorded
from stream.config.sources import to_environment
from stream.errors import CarouselError
from stream.rules import Boost, Bounds, Rules

FILE = """
[policy]
exploration = 0.25
[xquad]
budget = 0.1
[models.challenger]
name = "lin-ts"
[rewards.purchase]
window = "3d"
use_value = true
[surfaces.plain]
[surfaces.home]
size = 8
xquad.lambda = 0.5
arms = { default = 85, challenger = 10, random = 5 }
[surfaces.home.rules]
filter = { category = ["jazz", "soul"], "price.net" = { max = 50 } }
pin = { 1 = 7 }
boost = [{ where = { campaign = "spring" }, by = 1.5 }]
hide_after = ["purchase"]
"""


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "shop.toml").write_text(FILE)
    return path


def test_tables_take_what_they_leave_out_from_the_top_level(file):
    settings = config.load(environment={"CAROUSEL_CONFIG": str(file)})

    home, plain = settings.ranker_of("home", "challenger"), settings.ranker_of("plain")
    assert (home.rank.size, home.xquad.weight, home.xquad.budget) == (8, 0.5, 0.1)
    assert (home.policy.name, home.policy.exploration) == ("lin-ts", 0.25)
    assert (plain.rank.size, plain.visible, plain.rules) == (12, 3, Rules())
    assert home.rules == Rules(
        filter={"category": ["jazz", "soul"], "price.net": Bounds(max=50)},
        pin={1: "7"},
        boost=[Boost({"campaign": "spring"}, 1.5)],
        hide_after=["purchase"],
    )
    assert settings.join.horizon_s == 3 * 86400


def test_flags_and_variables_override_parts_of_a_file(file):
    flags = {"surfaces.home.arms.random": "0", "surfaces.home.rules.max_per.brand": "2"}
    variables = {"CAROUSEL_SURFACES": '{"home": {"size": 4}}'}

    home = config.load(flags, variables, file).surfaces["home"]

    assert (home.size, home.rules.max_per, home.rules.pin) == (4, {"brand": 2}, {1: "7"})
    assert home.arms == {"default": 85, "challenger": 10, "random": 0}


def test_another_process_and_a_checkpoint_get_the_same_tables(file):
    settings = config.load({"topics.retention": "40d", "rewards.purchase.window": "30d"}, {}, file)

    assert config.load({}, to_environment(settings)) == settings
    assert config.load(recorded.known(recorded.record(settings))) == settings


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"surfaces.home.sise": 3}, "Did you mean surfaces.home.size"),
        ({"surfaces.home.xquad.head_share": 0.1}, "is not a setting"),
        ({"surfaces.home": 3}, "must be a table"),
        ({"surfaces.a b": {}}, "cannot name one of the surfaces"),
        ({"surfaces": {f"s{n}": {} for n in range(17)}}, "at most 16 surfaces"),
        ({"surfaces.home.arms": {"other": 1}}, "The arms are default, random"),
        ({"surfaces.home.arms": {"default": 0}}, "a weight above 0"),
        ({"surfaces.home.arms": {"default": -1}}, "arms.default cannot be -1"),
        ({"surfaces.home.rules.filters": {}}, "unknown field filters. The rules are filter, pin"),
        ({"surfaces.home.rules.filter.price": {"under": 5}}, "unknown field under"),
        ({"surfaces.home.rules.filter.price": {"min": 2, "max": 1}}, "'price' is above its max"),
        ({"surfaces.home.rules.pin": {13: "a"}}, "slot 13, but the carousel has 12"),
        ({"surfaces.home.rules.pin": {1: "a", 2: "a"}}, "one item in two slots"),
        ({"surfaces.home.rules.max_per.brand": 0}, ">= 1"),
        ({"surfaces.home.rules.hide_after": ["purchse"]}, "'purchse', which no"),
        ({"models.random": {}}, "needs another name"),
        ({"models.b.exploration": "much"}, "models.b.exploration cannot be 'much'"),
        ({"rewards.click.window": 5}, "only a weight"),
        ({"rewards.buy.window": "2d", "join.horizon": "1d"}, "at least rewards.buy.window"),
        ({"rewards.buy.window": "8d"}, "at most topics.retention"),
        ({"join.horizon": "8d"}, "at most topics.retention"),
    ],
)
def test_a_wrong_table_is_refused_with_its_place(flags, said):
    with pytest.raises(CarouselError, match=said):
        config.load(flags)

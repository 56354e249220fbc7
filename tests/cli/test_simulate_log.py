import json

import pytest
from click.testing import CliRunner

from stream import Recommender
from stream.cli.main import main
from stream.files import checkpoints

# What `fading` gives the first slot, and the other two of a list of three.
FIRST, OTHERS = 1, 0.7 + 0.5
LOG = "--interactions orders.csv --items items.csv --rounds 2 --size 3"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Six customers who each buy their own tea, every day."""
    monkeypatch.chdir(tmp_path)
    orders = [f"c{n},tea-{n},2011-01-{day:02} 1{n}:00" for day in range(1, 9) for n in range(6)]
    (tmp_path / "orders.csv").write_text("\n".join(["user_id,item_id,timestamp", *orders[::-1]]))
    teas = [f"tea-{n},Tea [bold]{n}" for n in range(7)]
    (tmp_path / "items.csv").write_text("\n".join(["item_id,title", *teas]))
    return tmp_path


def invoke(arguments):
    return CliRunner().invoke(main, ["simulate", *arguments.split()])


def test_a_log_is_replayed_beside_the_rules_of_thumb(folder):
    done = invoke(f"{LOG} --json --plot clicks.png --policy logistic-ts,random --seeds 2")
    assert done.exit_code == 0, done.output
    result = json.loads(done.stdout)

    assert result["log"] == {"visits": 48, "users": 6, "items": 6}
    again, sellers = (result["baselines"][name] for name in ("buy again", "best sellers"))
    assert again["expected_clicks"] == pytest.approx(0.3 * FIRST + 0.001 * OTHERS)
    assert again["new_to_user"] == pytest.approx(0.001 * OTHERS)
    assert sellers["expected_clicks"] == pytest.approx((FIRST + OTHERS) * (0.3 + 5 * 0.001) / 6)
    ours, chance = (each["expected_clicks"] for each in result["policies"].values())
    assert ours > 0.25 > chance
    assert (folder / "clicks.png").read_bytes().startswith(b"\x89PNG")


def test_it_shows_rows_by_title():
    assert "c5 last had: Tea [bold]5\n  1. Tea [bold]5 (had before)" in invoke(LOG).stdout


def test_the_saved_model_has_the_whole_log_and_catalogue_and_no_simulated_click(folder):
    assert invoke(f"{LOG} --save-model model").exit_code == 0
    saved = checkpoints.read(folder / "model")
    assert saved.totals == (0, 0) and len(saved.active) == 7 and len(saved.histories) == 6

    (served,) = Recommender.load("model").rank([{"request_id": "r", "user_id": "c2"}])
    assert served.items[0] == "tea-2"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{LOG} --world small", "--interactions takes no --world."),
        (f"{LOG} --lambda 0,0.5", "--interactions takes no sweep of --lambda."),
        ("--world small --column item_id=sku", "--column needs --interactions."),
        ("--interactions orders.csv", "48 visits, which is too few for 40 rounds"),
        ("--interactions items.csv", "timestamp"),
        (f"{LOG} --save-model orders.csv", "orders.csv"),
        (f"{LOG} --policy logistic", "Did you mean logistic-ts?"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    done = invoke(arguments)
    assert done.exit_code and message in " ".join(done.output.split())

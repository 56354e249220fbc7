"""Shops' exports, through `carousel items load` as the docs give it."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from stream.cli import items
from stream.cli.main import main
from stream.services.items import read_catalogue
from tests.docs.pages import ROOT, commands
from tests.files.exports import save
from tests.files.shops import SHOPS
from tests.memory.cluster import Connection
from tests.memory.pipeline import Pipeline

MUG = {"Vendor": "Kiln", "Type": "Cups", "Tags": ["gift", "clay"], "Variant Price": 9.5}
CAP = {"Vendor": "Loom", "Type": "Hats", "Tags": ["wool"], "Variant Price": 19}
CUPS = {"Categories": ["Home > Cups, mugs", "Sale"], "Tags": ["gift", "clay"], "Regular price": 9.5}
# The item that is active, and the attributes of all.
EXPECTED = {
    "shopify.csv": ("mug", {"mug": MUG, "cap": CAP}),
    "woocommerce.csv": ("11", {"11": CUPS, "12": {"Categories": ["Hats"], "Tags": ["wool"]}}),
    "magento.csv": (
        "mug",
        {
            "mug": {"categories": ["Shop/Cups", "Shop/Sale"], "price": 9.5},
            "cap": {"categories": ["Shop/Hats"]},
        },
    ),
    "merchant.tsv": (
        "mug",
        {"mug": {"brand": "Kiln", "price": 9.5}, "cap": {"brand": "Loom", "price": 1019}},
    ),
}


@pytest.fixture
def catalogue(tmp_path, monkeypatch):
    """Put the files in the working folder, and the topics in memory."""
    monkeypatch.chdir(tmp_path)
    for name, text in SHOPS.items():
        save(Path(name), text)
    pipeline = Pipeline(tmp_path)
    broker = Connection(pipeline.cluster)
    monkeypatch.setattr(items, "KafkaBroker", lambda _: broker)
    return lambda: read_catalogue(broker, pipeline.settings.topics)


def load(*arguments):
    return CliRunner().invoke(main, ["items", "load", *arguments])


@pytest.mark.parametrize("name", SHOPS)
@pytest.mark.parametrize("respelt", [False, True])
def test_the_command_of_the_docs_reads_a_shops_export(catalogue, name, respelt):
    if respelt:
        text = SHOPS[name].replace(",active", ", Active").replace("in_stock", "in stock")
        save(Path(name), text.replace("Mug,1,", "Mug,1.0,").replace("\n", "\r\n"))
    (words,) = (
        each.words for each in commands(ROOT / "docs/how-to/load-items.md") if name in each.words
    )

    done = load(*words[3:])

    assert done.exit_code == 0, done.output
    active, attributes = EXPECTED[name]
    assert (set(catalogue().active), catalogue().attributes) == ({active}, attributes)


@pytest.mark.parametrize(
    ("name", "item_id", "status", "active"),
    [
        ("shopify.csv", "Handle", "Status", {"mug"}),
        ("woocommerce.csv", "ID", "Published", {"11", "13"}),
        ("magento.csv", "sku", "product_online", {"mug", "cap-s"}),
    ],
)
def test_following_each_refusals_advice_reads_the_export(catalogue, name, item_id, status, active):
    assert "no column item_id" in (refusal := load(name).stderr) and "--column" in refusal
    flags = ["--column", f"item_id={item_id}", "--column", f"active={status}"]

    for advice in ('--query ".*"', "--keep first"):
        if (done := load(name, *flags)).exit_code:
            assert not catalogue().active
            flags += shlex.split(re.search(advice, done.stderr)[0])

    assert load(name, *flags).exit_code == 0
    assert set(catalogue().active) == active

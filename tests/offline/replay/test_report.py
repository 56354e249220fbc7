from html.parser import HTMLParser

from tests.offline.replay.logs import click, impression, run, write

MARKUP = "<script>alert(1)</script>[bold]$x^{$\x1b[2J"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_ids_stay_text(tmp_path):
    fields = {
        "items": [MARKUP, "b", "c"],
        "propensities": [1 / 3] * 3,
        "variant": MARKUP,
        "surface": MARKUP,
    }
    events = [impression(f"r{n}", n, **fields) for n in range(30)]
    log = write(tmp_path / "<b>.jsonl", [*events, click("r1", MARKUP), click(MARKUP, "b")])
    done = run(log, "--policy", "random", "--report", tmp_path / "page.html")
    page = Page((tmp_path / "page.html").read_text("utf-8"))
    assert page.tags.count("svg") == 5 and not {"script", "b", "link", "img"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)
    assert page.text.count("<script>alert(1)</script>") == 5  # 2 surfaces, variant, item, reject
    headings = "A/B test", "Estimates", "Clicks over time", "Calibration", "Data quality"
    assert sorted(headings, key=page.text.index) == list(headings)
    assert page.text.count("CTR") == 1  # where it says which figure the dashboards call so
    assert "\x1b" not in done.stdout and "[bold]" in done.stdout

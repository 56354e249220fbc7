"""Prometheus's rules by promtool, and that the files of Grafana and the docs fit them."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.compose import DEPLOY, ROOT, program

ALERT_TESTS = Path(__file__).with_name("alerts.yml")


@pytest.mark.parametrize(
    "arguments",
    [["check", "config", DEPLOY / "prometheus/prometheus.yml"], ["test", "rules", ALERT_TESTS]],
)
def test_promtool_accepts(arguments):
    done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_every_alert_is_seen_to_fire_and_says_what_to_do():
    (group,) = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    names = {rule["alert"] for rule in group["rules"]}

    assert set(re.findall(r'alertname="(\w+)"', ALERT_TESTS.read_text())) == names
    assert (
        set(re.findall(r"`(Carousel\w+)`", (ROOT / "docs/reference/monitoring.md").read_text()))
        == names
    )
    assert all(rule["annotations"]["description"] for rule in group["rules"])


@pytest.mark.parametrize("path", sorted(DEPLOY.glob("grafana/dashboards/*")), ids=lambda p: p.stem)
def test_panels_use_the_provisioned_source_do_not_overlap_and_name_their_regret(path):
    (source,) = yaml.safe_load((DEPLOY / "grafana/datasources.yml").read_text())["datasources"]
    cells = []

    for panel in json.loads(path.read_text())["panels"]:
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        cells += [(column, row) for column in range(x, x + w) for row in range(y, y + h)]
        for target in panel.get("targets", ()):
            assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}
            for kind in ("true regret", "estimated regret"):
                assert (kind.replace(" ", "_") in target["expr"]) == (
                    kind in panel["title"].lower()
                )

    assert len(set(cells)) == len(cells)
    assert max(column for column, _ in cells) == 23

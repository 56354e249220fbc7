"""docs/how-to/shop.md, followed from top to bottom on real Kafka, with users for its A/B test."""

import json
import re
import time
from random import Random
from urllib.parse import urlencode

import yaml

from tests.broker.deployment import Process, fetch
from tests.deploy.compose import DEPLOY, program
from tests.docs.pages import ROOT, blocks, parse
from tests.docs.terminal import CAROUSEL, Terminal, environment, run
from tests.docs.test_commands import follow
from tests.http.api import Api
from tests.waiting import free_ports, listens, wait_for

PAGE = ROOT / "docs/how-to/shop.md"
HOBBIES = ("shoes", "kitchen", "garden")
USERS, WAVES = 500, 4


class Visitors:
    """On the home page each clicks only what suits their hobby. Elsewhere a seeded coin decides."""

    def __init__(self, deployment, running, table):
        self._deployment, self._running, self._random = deployment, running, Random(0)
        self._products = {row[0]: row[1:3] for row in (line.split(",") for line in table.split())}
        self.sent = 0

    def wave(self, number):
        requests = [
            {"request_id": f"{number}/{user}/{surface}", "user_id": f"{number}/{user}"}
            | {"surface": surface, "attributes": {"hobby": HOBBIES[user % 3]}}
            for user in range(USERS)
            for surface in ("home", "product", "basket")
        ]
        before = len(self._deployment.messages("responses"))
        self._deployment.send("requests", *requests)
        answers = self._deployment.messages("responses", before + len(requests))
        by_id = {each["request_id"]: each for each in answers}
        responses = [by_id[each["request_id"]] for each in requests]
        stamp = {"timestamp": time.time()}
        shown = [{key: each[key] for key in ("request_id", "items")} | stamp for each in responses]
        self._deployment.send("clicks", *(c | stamp for r in responses for c in self._clicks(r)))
        rows = self._running["updater"].metric("carousel_rows_learned_total")
        self._deployment.send("impressions", *shown)
        rows += sum(min(each["visible"], len(each["items"])) for each in responses)
        updater, ranker = self._running["updater"], self._running["ranker"]
        wait_for(lambda: updater.metric("carousel_rows_learned_total") >= rows, "the rows")
        version = updater.metric("carousel_published_version")
        wait_for(lambda: ranker.metric("carousel_snapshot_version") >= version, "the model")
        self.sent += len(shown)
        return responses

    def _clicks(self, response):
        first, hobby = response["items"][0], response["attributes"]["hobby"]
        category, price = self._products[first]
        click, luck = (
            {"request_id": response["request_id"], "item_id": first},
            self._random.random(),
        )
        if luck < (0.8 * (category == hobby) if response["surface"] == "home" else 0.1):
            yield click
            if luck < 0.3:
                yield click | {"kind": "purchase", "value": 30, "event_id": price}


class Prometheus:
    """The project's rules, evaluated every second over these services."""

    def __init__(self, deployment, running):
        folder, (self._port,) = deployment.folder, free_ports(1)
        rules = yaml.safe_load((DEPLOY / "prometheus/recording.yml").read_text())
        for group in rules["groups"]:
            group.pop("interval", None)
        targets = [f"127.0.0.1:{process.port}" for process in running.values()]
        job = {
            "job_name": "carousel",
            "static_configs": [{"targets": targets, "labels": {"stack": "shop"}}],
        }
        every = {"scrape_interval": "500ms", "evaluation_interval": "1s"}
        settings = {"global": every, "rule_files": ["rules.yml"], "scrape_configs": [job]}
        (folder / "rules.yml").write_text(yaml.safe_dump(rules))
        (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
        command = [
            program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/series",
            f"--web.listen-address=127.0.0.1:{self._port}",
        ]
        deployment.processes.append(process := Process(command, environment(), folder / "p.log"))
        wait_for(lambda: listens(self._port) and "Server is ready" in process.log, "Prometheus")

    def by_arm(self, query):
        found = json.loads(fetch(self._port, f"/api/v1/query?{urlencode({'query': query})}"))
        return {
            (each["metric"].get("surface"), each["metric"].get("variant")): float(each["value"][1])
            for each in found["data"]["result"]
        }

    def wait_until_it_has(self, carousels):
        query = "sum(carousel_carousels_total)"
        wait_for(lambda: sum(self.by_arm(query).values()) >= carousels, "a scrape")

    def wait_for_rules(self):
        """A counter shows no increase at its first scrape, so this takes two waves at least."""
        query = f"timestamp(arm:carousel_ctr_lead:z1d) > {time.time()}"
        wait_for(lambda: self.by_arm(query), "the rules")


def visit(deployment, running, table):
    """Send the users, and check what they are served and what Prometheus makes of it."""
    prometheus, visitors = Prometheus(deployment, running), Visitors(deployment, running, table)
    for number in range(WAVES):
        responses = visitors.wave(number)
        prometheus.wait_until_it_has(visitors.sent)
    prometheus.wait_for_rules()

    sizes = {(each["surface"], len(each["items"])) for each in responses}
    assert sizes == {("home", 4), ("product", 3), ("basket", 2)}
    in_baskets = {i for each in responses if each["surface"] == "basket" for i in each["items"]}
    assert in_baskets <= {"pan", "whisk", "hose", "seeds"}
    assert all(("propensities" in each) == (each.get("variant") == "random") for each in responses)
    dashboard = json.loads((DEPLOY / "grafana/dashboards/quality.json").read_text())
    targets = [target for panel in dashboard["panels"] for target in panel.get("targets", ())]
    queries = [
        each["expr"] for each in targets if each["legendFormat"] == "{{surface}} {{variant}}"
    ]
    ctr, value, lead = (
        prometheus.by_arm(re.sub(r"\$__\w+", "5m", query.replace("$stack", "shop")))
        for query in queries
    )
    for measure in (ctr, value):
        assert measure["home", "default"] > max(
            measure["home", arm] for arm in ("popular", "random")
        )
    assert lead["home", "popular"] < -3 < lead["product", "copy"] < 3


def test_the_shop_runs_and_its_tests_find_the_better_arm_and_no_other(
    deployment, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    for name, value in deployment.environment.items():
        monkeypatch.setenv(name, value)
    terminal, files = Terminal(tmp_path, lambda: deployment, stocked=False), {}
    for kind, text in blocks(PAGE):
        if kind in ("csv", "toml"):
            name = (
                "products.csv" if kind == "csv" else "spring.toml" if "pin" in text else "shop.toml"
            )
            files[name] = files.get(name, "") + text
            (tmp_path / name).write_text(files[name])
        elif kind == "python":
            exec(text, {})
        else:
            if "export" in text:
                visit(deployment, terminal.running, files["products.csv"])
            for command in parse(text):
                follow(command, terminal, tmp_path)
                if command.words[:3] == ["carousel", "rules", "set"]:
                    api = Api.of(terminal.running["ranker"])
                    wait_for(
                        lambda api=api: api.rank(surface="home")["items"][0] == "seeds", "the pin"
                    )
    terminal.close()

    words = [CAROUSEL, "replay", "events.jsonl", "--config", "shop.toml", "--json"]
    words += ["--policy", "random", "--draws", "2"]
    surfaces = json.loads(run(words, tmp_path, environment()))["surfaces"]
    popular, copy = surfaces["home"]["variants"]["popular"], surfaces["product"]["variants"]["copy"]
    assert popular["clicked_difference"]["high"] < 0 and popular["value_difference"]["high"] < 0
    assert copy["clicked_difference"]["low"] < 0 < copy["clicked_difference"]["high"]
    assert surfaces["home"]["split"]["ok"]

"""The example of "Adding a policy", installed through a real entry point."""

import json
import subprocess

import pytest

from tests.broker.deployment import on_python_path
from tests.docs.inputs import install_example_policy
from tests.docs.terminal import CAROUSEL, environment, run
from tests.offline.replay.logs import click, impression, write


@pytest.fixture
def carousel(tmp_path):
    variables = on_python_path(install_example_policy(tmp_path / "site-packages"), environment())
    return lambda line: json.loads(run([CAROUSEL, *line.split(), "--json"], tmp_path, variables))


def test_example_learns_in_simulate(carousel):
    small = "--world small --size 3 --rounds 10 --users-per-round 500"

    found = carousel(f"simulate {small} --policy click-rate,random")["policies"]

    assert found["click-rate"]["cumulative_regret"][-1] < found["random"]["cumulative_regret"][-1]
    assert found["click-rate"]["ctr_last"] > found["random"]["ctr_last"]


def test_saved_model_has_the_rates_of_the_log_and_opens_only_with_the_package(carousel, tmp_path):
    shown = [impression(f"r{n}", items=["a", "b", "c"]) for n in range(8)]
    write(tmp_path / "log", [*shown, *(click(f"r{n}", "b") for n in range(5)), click("r7", "c")])

    carousel("replay log --policy click-rate --save-model saved")
    model = carousel("model show saved")
    without = subprocess.run(
        [CAROUSEL, "model", "show", tmp_path / "saved"], env=environment(), capture_output=True
    )

    assert model["policy"] == "click-rate"
    rates = {item["item_id"]: item["ctr"] for item in model["top"]}
    assert rates == pytest.approx({"a": 1 / 10, "b": 6 / 10, "c": 2 / 10})  # (clicks + 1) / (8 + 2)
    assert without.returncode == 2 and b"'click-rate' is not a policy" in without.stderr

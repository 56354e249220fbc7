"""The compose file, as Compose itself reads it."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from tests.needs import missing

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
INHERITED = {name: value for name, value in os.environ.items() if not name.startswith("CAROUSEL_")}


def program(name):
    return shutil.which(name) or missing(name)


def compose(*arguments, **variables):
    """Run Compose, which needs no engine to read its files. A developer's .env is left out."""
    plugin = ["docker", "compose"]
    works = shutil.which("docker") and not _run([*plugin, "version"]).returncode
    command = plugin if works else [program("docker-compose")]
    return _run([*command, "--env-file", os.devnull, *arguments], variables)


def services(*arguments, **variables):
    done = compose(*arguments, "config", "--format", "json", **variables)
    assert (done.returncode, done.stderr) == (0, "")
    found = json.loads(done.stdout.replace("$$", "$"))["services"]  # Compose escapes what it prints
    for service in found.values():  # a variable that is passed on but not set reaches no container
        given = service.get("environment", {}).items()
        service["environment"] = {name: value for name, value in given if value is not None}
    return found


def _run(command, variables=None):
    environment = INHERITED | (variables or {})
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)

"""What holds for every command, and what the light entry points leave unloaded."""

import subprocess
import sys
from collections import Counter

import click
import pytest

from stream.cli.main import COMMANDS, main

HEAVY = {"numpy", "numba", "scipy", "duckdb", "matplotlib"}


def commands(group=main):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from commands(command) if isinstance(command, click.Group) else [command]


def run(code):
    """What a new interpreter prints for the code, and the modules that it has loaded by then."""
    report = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    command = [sys.executable, "-c", f"{report}\n{code}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return done.stdout, set(done.stderr.split())


def test_no_command_has_two_parameters_of_one_name():
    """click would give one of them the other's value."""
    for command in commands():
        names = Counter(parameter.name for parameter in command.params)
        assert [name for name, count in names.items() if count > 1] == [], command.name


@pytest.mark.parametrize("module", ["stream", "stream.client", "stream.events", "stream.errors"])
def test_what_an_app_imports_loads_no_numerical_library(module):
    _, loaded = run(f"import {module}")

    assert module in loaded
    assert not HEAVY & loaded


@pytest.mark.parametrize("command", ["init", "items", "joiner", "rank", "export"])
def test_a_command_that_needs_no_model_does_not_load_the_compiler(command):
    _, loaded = run(f"from stream.cli.main import main; main(['{command}', '--help'])")

    assert f"stream.cli.{command}" in loaded
    assert not {"numba", "scipy"} & loaded


def test_help_lists_every_command_and_imports_none():
    shown, loaded = run("from stream.cli.main import main; main(['--help'])")

    assert [line.split()[0] for line in shown.split("Commands:\n")[1].splitlines()] == [*COMMANDS]
    assert {name for name in loaded if name.startswith("stream.cli.")} == {"stream.cli.main"}
    assert not (HEAVY | {"confluent_kafka", "rich"}) & loaded

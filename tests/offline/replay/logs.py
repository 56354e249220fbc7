"""Small logs, and the command run on them."""

import json

from click.testing import CliRunner

from stream.cli.main import main

T0 = 1_750_000_000
ITEMS = list("abcdefghijkl")
PURCHASES = ("--set", "rewards.purchase.use_value=true", "--set", "rewards.purchase.window=1d")


def impression(request_id, at=0, items=ITEMS, **fields):
    stamp = {"timestamp": T0 + at}
    return {"type": "impression", "request_id": request_id, "items": items} | stamp | fields


def click(request_id, item_id, at=1):
    return {"type": "click", "request_id": request_id, "item_id": item_id, "timestamp": T0 + at}


def write(path, lines):
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    path.write_text("".join(f"{text}\n" for text in texts))
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


def replay(*arguments):
    done = run(*arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments):
    done = run(*arguments)
    assert done.exit_code == 2
    return done.stderr


def rows(log, *arguments):
    """The result, and the observed rows as tuples."""
    out = log.with_name("rows.out")
    result = replay(log, *arguments, "--rows", out)
    return result, [tuple(json.loads(line).values()) for line in out.read_text().splitlines()]


def rewards(found):
    """Each carousel's rewards, such as "010"."""
    by_request = {}
    for request_id, _, _, reward in found:
        by_request[request_id] = by_request.get(request_id, "") + str(reward)
    return by_request

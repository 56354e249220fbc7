"""Steps that several tests take on the services in memory."""

import json
from itertools import count

from click.testing import CliRunner

from stream.cli.main import main

_ids = count()


def learn(pipeline, name, **fields):
    pipeline.show(name, clicks=[1], size=1, user_id=name, **fields)
    pipeline.settle()


def served_version(pipeline):
    ranker = pipeline.start("ranker")
    version = ranker.metric("carousel_snapshot_version")
    ranker.end()
    return version


def stop(pipeline, name):
    next(process for process in pipeline.processes if process.name == name).end()


def command(*arguments):
    done = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def answer(pipeline, message=None, key=None, headers=None, **fields):
    pipeline.run(10)
    before = len(pipeline.messages("responses"))
    message = message or json.dumps({"request_id": next(_ids), "user_id": "u"} | fields).encode()
    pipeline.cluster.append(pipeline.topic("requests"), 0, message, key, headers)
    pipeline.run(10)
    (response,) = pipeline.messages("responses")[before:]
    return response

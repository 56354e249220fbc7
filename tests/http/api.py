"""A ranker's HTTP API on loopback, called as any program would."""

import json
import re
import socket
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse
from typing import NamedTuple

from tests.waiting import wait_for

SECRET, PUBLIC = "secret-5f0c1d2e3a4b6978", "public-9a8b7c6d5e4f3210"
KEYS = {"http.secret_key": SECRET, "http.public_key": PUBLIC}
SHOP = "https://shop.example"
ITEMS = [f"i{number}" for number in range(20)]


class Answer(NamedTuple):
    """An HTTP response, read whole."""

    status: int
    headers: dict
    body: bytes

    @classmethod
    def of(cls, response):
        headers = {name.lower(): value for name, value in response.getheaders()}
        return cls(response.status, headers, response.read())

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]["code"]


class Api:
    """Calls a running ranker's HTTP API."""

    def __init__(self, port, process=None):
        self.port, self.process = port, process
        self.url = f"http://127.0.0.1:{port}"

    @classmethod
    def start(cls, deployment, *flags):
        """Start a ranker on a catalogue of `ITEMS`."""
        deployment.send("items", *({"item_id": item, "active": True} for item in ITEMS))
        return cls.of(deployment.start("ranker", "--http", "127.0.0.1:0", *flags))

    @classmethod
    def of(cls, process):
        def address():
            assert process.popen.poll() is None, process.log
            return re.search(r"HTTP API at http://127.0.0.1:(\d+)", process.log)

        return cls(int(wait_for(address, "the HTTP API")[1]), process)

    def call(self, method, path, body=None, key=SECRET, **headers):
        """A body that is not bytes goes as JSON."""
        if key:
            headers["Authorization"] = f"Bearer {key}"
        if not isinstance(body, bytes | None):
            body = json.dumps(body).encode()
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=90)) as connection:
            connection.request(method, path, body, headers)
            return Answer.of(connection.getresponse())

    def rank(self, key=SECRET, **request):
        answer = self.call("POST", "/v1/rank", request, key)
        assert answer.status == 200, answer.body
        return answer.json

    def report(self, *events, key=SECRET):
        return self.call("POST", "/v1/events", list(events), key)

    def connect(self, sent=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=90)
        connection.sendall(sent)
        return connection


def head(path="/v1/rank", length=None):
    """The start of a POST with the secret key. With no length, its body is chunked."""
    size = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Authorization: Bearer {SECRET}", size]
    return "\r\n".join([*lines, "", ""]).encode()


def answer_on(connection):
    response = HTTPResponse(connection)
    response.begin()
    return Answer.of(response)


def impression(response, **fields):
    ids = {"request_id": response["request_id"], "items": response["items"]}
    return {"type": "impression", **ids, **fields}


def click(response, slot=0, **fields):
    ids = {"request_id": response["request_id"], "item_id": response["items"][slot]}
    return {"type": "click", **ids, **fields}


def stored(deployment, role, request_id):
    """The messages of one carousel that a topic holds now."""
    return [each for each in deployment.messages(role) if each["request_id"] == request_id]

"""The API's server with nothing behind it: every request gets its own body back."""

import logging

from stream.config.http import HttpSettings
from stream.services.metrics import Metrics
from stream.services.ranker.http.app import Receive, Scope, Send
from stream.services.ranker.http.metrics import HttpMetrics
from stream.services.ranker.http.server import serving


async def echo(scope: Scope, receive: Receive, send: Send) -> None:
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    with serving(echo, HttpSettings("127.0.0.1:0"), HttpMetrics(Metrics())) as thread:
        thread.join()

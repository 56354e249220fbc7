"""The server under large bodies, slow senders and too many callers, with a route that echoes."""

import asyncio
import select
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from stream.config.http import HttpSettings
from stream.errors import CarouselError
from stream.events import Request, Response
from stream.rules import Rules
from stream.services.metrics import Metrics
from stream.services.ranker.http import app
from stream.services.ranker.http.access import Access
from stream.services.ranker.http.batcher import Batcher
from stream.services.ranker.http.metrics import HttpMetrics
from stream.services.ranker.http.route import HttpRoute, Role
from stream.services.ranker.http.server import serving
from tests.http.api import SECRET, Api, answer_on, head
from tests.needs import missing
from tests.waiting import free_ports, wait_for

LIMIT = 100_000
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
JAVA = """
import java.net.URI;
import java.net.http.*;

class Post {
    public static void main(String[] given) throws Exception {
        var client = HttpClient.newHttpClient();
        for (var body : new String[] {"first", "x".repeat(90_000)}) {
            var request = HttpRequest.newBuilder(URI.create(given[0]))
                .header("Authorization", given[1]).POST(HttpRequest.BodyPublishers.ofString(body));
            var answer = client.send(request.build(), HttpResponse.BodyHandlers.ofString());
            System.out.println(answer.body());
        }
    }
}
"""


async def echo(call):
    return call.body


async def fail(call):
    raise ZeroDivisionError


@pytest.fixture
def serve():
    interval = sys.getswitchinterval()
    with ExitStack() as stack:

        def start(port=None, **changes):
            port = port or free_ports(1)[0]
            settings = HttpSettings(f"127.0.0.1:{port}", SECRET, **{"read_timeout": 200} | changes)
            routes = [
                HttpRoute("POST", "/v1/rank", Role.SECRET, echo, takes=bytes, most_bytes=LIMIT),
                HttpRoute("GET", "/fail", Role.SECRET, fail),
            ]
            metrics = HttpMetrics(Metrics())
            application = app.App(routes, Access(settings), metrics)
            stack.enter_context(serving(application, settings, metrics))
            return Api(port)

        yield start
    sys.setswitchinterval(interval)


def test_body_past_the_limit_is_refused_before_it_has_all_been_sent(serve):
    api = serve()
    chunk = b"%x\r\n%s\r\n" % (LIMIT + 1, b"x" * (LIMIT + 1))

    for sent in (head(length=10**12), head() + chunk):
        with api.connect(sent) as connection:
            assert answer_on(connection).refusal == (413, "oversized")
    assert len(api.call("POST", "/v1/rank", b"x" * LIMIT).body) == LIMIT


def output(program, *arguments):
    if not shutil.which(program):
        missing(program)
    return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=120).stdout


def test_java_s_default_client_can_send_a_body(serve, tmp_path):
    (source := tmp_path / "Post.java").write_text(JAVA)

    printed = output("java", source, f"{serve().url}/v1/rank", f"Bearer {SECRET}")

    assert printed.split() == ["first", "x" * 90_000]


@pytest.mark.parametrize("header", ["A: b", "Transfer-Encoding: chunked", "Expect: 100-continue"])
def test_curl_can_send_a_body_while_it_offers_http_2(serve, header):
    url, headers = f"{serve().url}/v1/rank", ["-H", header, "-H", f"Authorization: Bearer {SECRET}"]

    assert output("curl", "--noproxy", "*", "--http2", *headers, "-d", "ab", url, url) == "abab"


def test_body_after_an_offer_to_upgrade_is_never_read_as_a_request(serve):
    inner = b"GET /fail HTTP/1.1\r\nHost: localhost\r\n\r\n"
    offering = head(length=len(inner))[:-2] + OFFER
    sent = offering + b"\r\n" + inner + offering + b"Connection: close\r\n\r\n" + inner

    with serve().connect(sent) as connection:
        answers = connection.makefile("rb").read()

    assert (answers.count(b"HTTP/1.1 "), answers.count(b" 200 "), answers.count(inner)) == (2, 2, 2)


def test_tunnel_is_refused(serve):
    api = serve()
    with api.connect(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % api.port) as connection:
        assert answer_on(connection).refusal == (400, "malformed")


def test_idle_connection_is_closed_after_its_setting(serve):
    with serve(idle_timeout=1).connect(head(length=1) + b"a") as connection:
        connection.settimeout(60)  # less than the default would take

        assert (answer_on(connection).body, connection.recv(1)) == (b"a", b"")


def test_endless_headers_are_refused(serve):
    with serve().connect(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 70_000) as connection:
        assert answer_on(connection).refusal == (431, "oversized")


@pytest.mark.parametrize("start", [b"POST /v1/rank HTTP/1.1\r\nCookie: ", head(length=LIMIT)])
def test_slow_sender_gets_408_although_it_keeps_sending(serve, start):
    with serve(read_timeout=0.5).connect(start) as connection:
        for _ in range(1000):
            if select.select([connection], [], [], 0.05)[0]:
                break
            connection.sendall(b"x")
        else:
            pytest.fail("it was never cut off")

        assert answer_on(connection).refusal == (408, "timeout")


def test_connection_that_sends_nothing_is_closed_but_one_that_was_used_is_kept(serve):
    api = serve(read_timeout=1)
    with api.connect(head(length=1) + b"a") as used:
        assert answer_on(used).body == b"a"
        with api.connect() as silent:
            assert silent.recv(1) == b""
        used.sendall(head(length=1) + b"b")

        assert answer_on(used).body == b"b"


def test_one_connection_too_many_gets_429_unless_an_idle_one_can_make_room(serve):
    api = serve(max_connections=4)
    with ExitStack() as stack:
        busy = [stack.enter_context(api.connect(head(length=1))) for _ in range(4)]

        refused = api.call("POST", "/v1/rank", b"a")

        assert (refused.refusal, refused.headers["retry-after"]) == ((429, "overloaded"), "1")
        busy[0].sendall(b"a")
        assert answer_on(busy[0]).status == 200
        wait_for(lambda: api.call("POST", "/v1/rank", b"a").status == 200, "room")
        assert busy[0].recv(1) == b""
        busy[1].sendall(b"b")
        assert answer_on(busy[1]).body == b"b"


def test_large_bodies_share_a_budget_that_small_ones_do_without(serve, monkeypatch):
    monkeypatch.setattr(app, "MOST_BODY_BYTES", LIMIT)
    api, large = serve(), b"x" * (LIMIT // 2)

    def status():
        return api.call("POST", "/v1/rank", large).status

    with api.connect(head(length=LIMIT) + b"x" * (LIMIT - 1)):
        wait_for(lambda: status() == 429, "the budget to be taken")
        assert api.call("POST", "/v1/rank", b"small").status == 200
    wait_for(lambda: status() == 200, "the budget to be freed")


def test_fault_in_a_handler_is_a_500_with_its_cause_in_the_log(serve, caplog):
    api = serve()

    assert api.call("GET", "/fail").refusal == (500, "internal")
    assert "ZeroDivisionError" in caplog.text and SECRET not in caplog.text
    assert api.call("POST", "/v1/rank", b"a").status == 200


def test_address_in_use_is_one_clear_error(serve):
    with pytest.raises(CarouselError, match="Cannot serve HTTP on"):
        serve(serve().port)


def rank_together(requests, seconds_a_batch=0):
    """Return each request's outcome, and the sizes of the batches."""
    sizes = []

    def respond(batch):
        sizes.append(len(batch))
        return [Response(request.request_id) for request in batch]

    async def main():
        batcher = Batcher(respond, clock=lambda: seconds_a_batch * len(sizes))
        return await asyncio.gather(*map(batcher.rank, requests), return_exceptions=True)

    return asyncio.run(main()), sizes


def test_concurrent_requests_are_ranked_in_batches_and_each_gets_its_own_answer():
    names = [str(number) for number in range(300)]

    responses, sizes = rank_together(map(Request, names))

    assert sizes == [256, 44]
    assert [response.request_id for response in responses] == names


@pytest.mark.parametrize(
    "heavy",
    [{"candidates": ["a"] * 10_000}, {"size": 400}, {"rules": Rules({"a": ["x" * 100] * 1000})}],
)
def test_heavy_requests_go_in_small_batches_and_those_that_wait_a_second_get_429(heavy):
    outcomes, sizes = rank_together([Request("r", **heavy)] * 6, 0.6)

    assert sizes == [2, 2]
    assert [getattr(each, "status", 200) for each in outcomes] == [200] * 4 + [429] * 2

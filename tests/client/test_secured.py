"""The client and the real services on a broker that demands TLS and SASL."""

import asyncio
import re
import shutil
import subprocess
import traceback
from collections import Counter
from pathlib import Path

import pytest

from stream.client import Carousel, CarouselError, Client
from stream.services.items import write_items
from tests.broker import jvm
from tests.broker.deployment import QUICK, Deployment
from tests.needs import missing
from tests.waiting import wait_for

HOW_TO = Path(__file__).parents[2] / "docs/how-to/integrate.md"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    if not jvm.available() or not shutil.which("openssl"):
        missing("Java 17, Maven and openssl")
    folder = tmp_path_factory.mktemp("secured")
    subprocess.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem "
        "-out ca.pem -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1 "
        "&& cat key.pem ca.pem > store.pem",
        shell=True,
        cwd=folder,
        check=True,
    )
    protocols = "PLAINTEXT:PLAINTEXT,SASL_PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT"
    properties = {
        "listener.security.protocol.map": protocols,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "store.pem",
        "broker.session.timeout.ms": 4000,  # which a killed broker must wait out to come back
        "broker.heartbeat.interval.ms": 500,
    }
    with jvm.JvmBroker(folder, **properties) as running:
        yield running


@pytest.fixture
def secured(broker, tmp_path):
    login = {
        "kafka.security.protocol": "SASL_SSL",
        "kafka.ssl.ca.location": broker.folder / "ca.pem",
        "kafka.sasl.mechanism": "PLAIN",
        "kafka.sasl.username": broker.USER,
        "kafka.sasl.password": broker.PASSWORD,
    }
    with Deployment(broker.sasl_address, tmp_path, QUICK | login) as deployment:
        yield deployment.init()


def test_wrong_password_is_named_and_never_shown(secured, caplog):
    secret = "-".join(["wrong", "horse", "battery"])  # so that no line of a traceback holds it
    caplog.set_level("DEBUG")

    with Client(settings=secured.flags | {"kafka.sasl.password": secret}) as client:
        with pytest.raises(CarouselError, match=r"refused the login.*kafka.sasl.password") as error:
            client.connect()
        carousel = client.rank("u", fallback=["a"], timeout=10_000)
        shown = "".join(traceback.format_exception(error.value)) + caplog.text + repr(vars(client))

    assert (carousel.items, carousel.fallback_reason) == (["a"], "unavailable")
    assert "refused the login" in caplog.text
    assert secret not in shown


def test_how_to_goes_from_learning_through_an_ab_test_to_serving(secured, monkeypatch):
    secured.flags |= {"xquad.kind": "off", "policy.trial_share": 0, "join.window": 4}
    for name, value in secured.environment.items():
        monkeypatch.setenv(name, value)
    text = HOW_TO.read_text()
    catalogue = re.search(r"items add (.*)", text)[1].split()
    write_items(secured.broker, secured.settings.topics, [(name, True) for name in catalogue])
    joiner, updater, ranker = (secured.start(name) for name in ("joiner", "updater", "ranker"))
    set_up, learn, ab_test, serve, serve_async = re.findall(r"```python\n(.*?)```", text, re.S)
    app = {"__name__": __name__}
    exec(set_up, app)
    # Half of the users click only on soul, the others only on funk, and none on the first slot.
    users = [app["User"](f"u{n}", [n % 2, 1 - n % 2]) for n in range(400)]

    def favourite(user):
        return "soul" if user.features[0] else "funk"

    def ranked(page):
        """A page is allowed to fall back on a busy machine, so ask until one does not."""
        return wait_for(lambda: (shown := page()).fallback_reason is None and shown, "a ranker")

    with app["client"] as client:
        exec(learn, app)
        for user in users:
            app["on_click"](app["home_page"](user).request_id, favourite(user))
        assert client.flush(120)
        for service in (joiner, updater, ranker):
            service.ready()
        wait_for(lambda: updater.metric("carousel_clicks_learned_total") == 400, "the learning")
        learned = updater.metric("carousel_fit_duration_seconds_count")  # each makes a version
        wait_for(lambda: ranker.metric("carousel_snapshot_version") >= learned, "its arrival")

        exec(ab_test, app)
        for user in users[:40]:
            app["home_page"](user)
        arms = Counter(seen.variant for seen in secured.observations(at_least=440))
        assert arms["bandit"] + arms["present"] == 440
        assert 10 <= arms["bandit"] <= 30

        exec(serve, app)
        exec(serve_async, app)
        carousel = ranked(lambda: app["home_page"](users[1]))
        other = ranked(lambda: asyncio.run(app["home_page_async"](users[0])))
        # Items that were never shown may be tried first, but of the others the favourite leads.
        known = {"jazz", "soul", "funk"}
        for user in users[:2]:
            best = ranked(lambda u=user: client.rank(u.id, features=u.features, candidates=known))
            assert best.items[0] == favourite(user)
        assert len(carousel.items) == len(other.items) == 3

        carousel = ranked(lambda: app["home_page"](users[1]))
        app["on_view"](carousel.request_id, carousel.items, visible=2)
        app["on_click"](carousel.request_id, carousel.items[1])

    (seen,) = (s for s in secured.observations(at_least=441) if s.request_id == carousel.request_id)
    assert (seen.user_id, list(seen.clicked)) == ("u1", [1])
    assert seen.policy == secured.settings.policy.name
    assert memoryview(seen.features).cast("f").tolist() == [1, 0]


def test_events_wait_out_an_outage_while_pages_fall_back(broker, secured):
    with Client(settings=secured.flags) as client:

        def connected():
            try:
                return client.connect()
            except CarouselError:
                return False

        client.connect()
        broker.kill()
        try:
            wait_for(lambda: not connected(), "the client to notice")
            during = client.rank("u", fallback=["a"], timeout=10_000)
            client.impression(during)
            client.click(during.request_id, "a")
        finally:
            broker.start()
        wait_for(connected, "the client to connect again")
        client.impression(after := Carousel(["b"]))
        assert client.flush(120)
        assert client.counts() == {"fallback_unavailable": 1}

    assert {event["request_id"] for event in secured.messages("clicks", 1)} == {during.request_id}
    shown = {event["request_id"] for event in secured.messages("impressions", 2)}
    assert shown == {during.request_id, after.request_id}

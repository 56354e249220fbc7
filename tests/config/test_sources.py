import pytest

from stream import config
from stream.config.sources import to_environment
from stream.errors import CarouselError


def test_flags_beat_variables_which_beat_the_file_which_beats_defaults(tmp_path):
    file = tmp_path / "carousel.toml"
    file.write_text('[join]\nwindow = "1m"\nvisible = 1\nmax_stall = 1\n')
    variables = {"CAROUSEL_JOIN_WINDOW": "2m", "CAROUSEL_JOIN_VISIBLE": "2", "HOME": "/"}
    defaults = {"join.max_stall": 9, "join.flush_interval": 9}

    join = config.load({"join.window": "3m"}, variables, file, defaults).join

    assert (join.window, join.visible, join.max_stall, join.flush_interval) == (180, 2, 1, 9)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), ("250ms", 0.25), ("1.5 s", 1.5), ("10m", 600), ("2h", 7200), ("7d", 604800)],
)
def test_durations_take_units(text, seconds):
    assert config.load({"join.window": text}).join.window == seconds


def test_kafka_properties_pass_through_and_are_never_shown(tmp_path):
    file = tmp_path / "carousel.toml"
    file.write_bytes(
        b'\xef\xbb\xbf[kafka]\r\nbootstrap.servers = "b:1"\r\n"socket.keepalive.enable" = true\r\n'
    )

    settings = config.load({}, {"CAROUSEL_KAFKA_SASL_PASSWORD": "hun__ter2"}, file)

    assert settings.kafka == {
        "bootstrap.servers": "b:1",
        "socket.keepalive.enable": "true",
        "sasl.password": "hun__ter2",
    }
    assert "ter2" not in repr(settings)


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ({"join.windw": "1"}, {}, "join.windw is not a setting. Did you mean join.window?"),
        ({}, {"CAROUSEL_RANK_SISE": "1"}, "Did you mean CAROUSEL_RANK_SIZE?"),
        (
            {},
            {"CAROUSEL_JOIN_WINDOW": "soon"},
            "CAROUSEL_JOIN_WINDOW: join.window cannot be 'soon'",
        ),
        ({"join.window": "inf"}, {}, "expected a duration"),
        ({"join.window": "0"}, {}, "expected a duration"),
        ({"xquad.lambda": "1.5"}, {}, "xquad.lambda cannot be '1.5': expected float <= 1"),
        ({"xquad.kind": "smoth"}, {}, "expected one of off, binary, smooth, smooth-count"),
        ({"topics.prefix": "a b"}, {}, "topics.prefix cannot be 'a b'"),
    ],
)
def test_mistake_is_named(flags, variables, message):
    with pytest.raises(CarouselError) as caught:
        config.load(flags, variables)

    assert message in str(caught.value)


def service_links(service, host="10.0.0.7", port=80, protocol="tcp"):
    """What Kubernetes injects for a Service with one port, named http."""
    name = service.upper().replace("-", "_")
    url = f"{protocol}://{f'[{host}]' if ':' in host else host}:{port}"
    of_port = f"{name}_PORT_{port}_{protocol.upper()}"
    return {
        f"{name}_SERVICE_HOST": host,
        f"{name}_SERVICE_PORT": str(port),
        f"{name}_SERVICE_PORT_HTTP": str(port),
        f"{name}_PORT": url,
        of_port: url,
        f"{of_port}_PROTO": protocol,
        f"{of_port}_PORT": str(port),
        f"{of_port}_ADDR": host,
    }


@pytest.mark.parametrize("link", [{}, {"host": "fd00::7"}, {"protocol": "udp"}])
@pytest.mark.parametrize(
    "service", ["carousel", "carousel-ranker", "carousel-kafka", "carousel-service"]
)
def test_variables_that_kubernetes_sets_for_a_service_change_nothing(service, link):
    assert config.load({}, service_links(service, **link)) == config.load()


@pytest.mark.parametrize(
    ("flags", "variables", "address"),
    [
        ({}, {"CAROUSEL_SERVICE_HOST": "0.0.0.0"}, ("0.0.0.0", 8000)),
        ({}, {"CAROUSEL_SERVICE_PORT": "9000"}, ("127.0.0.1", 9000)),
        ({"service.host": "0.0.0.0"}, {}, ("0.0.0.0", 8000)),
    ],
)
def test_own_address_counts_beside_a_kubernetes_service_named_carousel(flags, variables, address):
    service = config.load(flags, service_links("carousel", port=8000) | variables).service

    assert (service.host, service.port) == address


def test_kafka_property_with_an_underscore_can_be_a_variable():
    settings = config.load({}, {"CAROUSEL_KAFKA_LOG_LEVEL": "3"})

    assert settings.kafka["log_level"] == "3"
    assert config.load({}, to_environment(settings)) == settings


def test_brokers_may_be_written_as_tcp_urls():
    variables = {"CAROUSEL_KAFKA_BOOTSTRAP_SERVERS": "tcp://a:1,TCP://b:2,SSL://c:3"}

    assert config.load({}, variables).kafka["bootstrap.servers"] == "a:1,b:2,SSL://c:3"


def test_tcp_url_in_another_setting_is_refused_and_not_dropped():
    with pytest.raises(CarouselError, match="CAROUSEL_JOIN_WINDOW"):
        config.load({}, {"CAROUSEL_JOIN_WINDOW": "tcp://a:1"})


def test_settings_reach_another_process_unchanged():
    settings = config.load(
        {"rank.reply_topics": "a.*, b", "xquad.lambda": 0.3, "kafka.client.id": "x"}
    )

    assert config.load({}, to_environment(settings)) == settings
    assert settings.rank.reply_topics == ("a.*", "b")


def test_topic_names_and_groups_follow_the_prefix_unless_set():
    topics = config.load({"topics.prefix": "home", "topics.clicks": "taps"}).topics

    assert [topics.name("dead_letters"), topics.name("clicks"), topics.group("joiner")] == [
        "home.dead-letters",
        "taps",
        "home.joiner",
    ]

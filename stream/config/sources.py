"""Where settings come from: flags, then `CAROUSEL_*` variables, then a TOML file."""

import math
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
from msgspec.structs import FieldInfo, fields

from stream.config.kubernetes import without_service_links
from stream.config.schema import KafkaProperties, Settings
from stream.config.section import AUTOMATIC, DURATION, parse_duration
from stream.errors import CarouselError

_PREFIX = "CAROUSEL_"
_BROKERS = "kafka.bootstrap.servers"
# The librdkafka properties that take text and have an underscore where the others have a dot.
_UNDERSCORED = ("kafka.log_level", "kafka.enabled_events", "kafka.oauth_cb")

_SECTIONS = {section.name: section.type for section in fields(Settings) if section.name != "kafka"}
KEYS: dict[str, FieldInfo] = {
    f"{name}.{field.encode_name}": field
    for name, section in _SECTIONS.items()
    for field in fields(section)
}


def load(
    flags: Mapping[str, object] | None = None,
    environment: Mapping[str, str] | None = None,
    file: Path | None = None,
    defaults: Mapping[str, object] | None = None,
) -> Settings:
    """Settings from dotted keys such as `join.window`, each source overriding the ones after it."""
    variables = without_service_links(environment or {}, "service.host" in (flags or {}))
    given = [
        *((key, value, "") for key, value in (defaults or {}).items()),
        *(_from_file(file) if file else ()),
        *_from_environment(variables),
        *((key, value, "") for key, value in (flags or {}).items()),
    ]
    kafka = KafkaProperties({"bootstrap.servers": "localhost:9092"})
    values: dict[str, dict[str, Any]] = {name: {} for name in _SECTIONS}
    for key, value, place in given:
        section, _, name = key.partition(".")
        if section == "kafka" and name:
            kafka[name] = str(value).lower() if isinstance(value, bool) else str(value)
            continue
        key = key.replace("-", "_")
        if key not in KEYS:
            raise _unknown(key, [*KEYS, _BROKERS], place)
        values[section][KEYS[key].name] = _checked(key, value, place)
    # Docker and Kubernetes write an address as tcp://host:port, which librdkafka does not take.
    kafka["bootstrap.servers"] = re.sub(r"(?i)\btcp://", "", kafka["bootstrap.servers"])
    return Settings(kafka=kafka, **{name: _SECTIONS[name](**values[name]) for name in _SECTIONS})


def to_environment(settings: Settings) -> dict[str, str]:
    """The variables from which another process loads the same settings."""
    values = {f"kafka.{name}": value for name, value in settings.kafka.items()}
    for key, field in KEYS.items():
        value = getattr(getattr(settings, key.partition(".")[0]), field.name)
        values[key] = ",".join(value) if isinstance(value, tuple) else str(value)
    return {variable(key): value for key, value in values.items()}


def variable(key: str) -> str:
    return _PREFIX + key.upper().replace(".", "_")


def _from_file(path: Path) -> Iterator[tuple[str, object, str]]:
    def flatten(table: Mapping[str, object], above: str) -> Iterator[tuple[str, object, str]]:
        for name, value in table.items():
            if isinstance(value, dict):
                yield from flatten(value, f"{above}{name}.")
            else:
                yield above + name, value, f"{path}: "

    try:
        return flatten(tomllib.loads(path.read_text("utf-8-sig")), "")
    except OSError as error:
        raise CarouselError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CarouselError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise CarouselError(f"{path} is not valid TOML: {error}.") from None


def _from_environment(environment: Mapping[str, str]) -> Iterator[tuple[str, object, str]]:
    keys = {variable(key): key for key in [*KEYS, _BROKERS, *_UNDERSCORED]}
    keys[f"{_PREFIX}BOOTSTRAP_SERVERS"] = _BROKERS
    for name, value in environment.items():
        if not name.startswith(_PREFIX) or not value:
            continue
        name = name.replace("__", "_")
        if name in keys:
            yield keys[name], value, f"{name}: "
        elif name.startswith(f"{_PREFIX}KAFKA_"):
            yield name.removeprefix(_PREFIX).lower().replace("_", "."), value, f"{name}: "
        else:
            raise _unknown(name, keys, "")


def _checked(key: str, value: object, place: str) -> object:
    annotation = KEYS[key].type
    kind, meta = get_args(annotation)
    if meta.extra == AUTOMATIC:
        if value == "auto":
            return value
        annotation, kind = get_args(kind)[0], None
    try:
        parsed = value
        if isinstance(value, str) and meta.extra == DURATION:
            parsed = parse_duration(value)
        elif isinstance(value, str) and get_origin(kind) is tuple:
            parsed = [part.strip() for part in value.split(",") if part.strip()]
        parsed = msgspec.convert(parsed, annotation, strict=False)
        if isinstance(parsed, float) and not math.isfinite(parsed):
            raise ValueError("expected a finite number")
    except ValueError as error:
        expected = str(error)
        if meta.extra == DURATION:
            expected = "expected a duration such as 90, 500ms, 30s, 10m, 6h or 7d"
        elif get_args(kind) and get_origin(kind) is not tuple:
            expected = f"expected one of {', '.join(get_args(kind))}"
        expected = expected[0].lower() + expected[1:].replace("`", "")
        raise CarouselError(f"{place}{key} cannot be {value!r}: {expected}.") from None
    return parsed


def _unknown(key: str, known: Iterable[str], place: str) -> CarouselError:
    nearest = get_close_matches(key, list(known), n=1, cutoff=0)[0]
    return CarouselError(f"{place}{key} is not a setting. Did you mean {nearest}?")

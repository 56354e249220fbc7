"""Where settings come from: flags, then `CAROUSEL_*` variables, then a TOML file."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import FieldInfo, fields, replace

from stream.config.checking import checked, unknown
from stream.config.kubernetes import without_service_links
from stream.config.schema import KafkaProperties, Settings
from stream.config.tables import TABLES, Tables
from stream.errors import CarouselError

_PREFIX = "CAROUSEL_"
_FILE = "CAROUSEL_CONFIG"
_BROKERS = "kafka.bootstrap.servers"
# The librdkafka properties that take text and have an underscore where the others have a dot.
_UNDERSCORED = ("kafka.log_level", "kafka.enabled_events", "kafka.oauth_cb")

_SECTIONS = {
    section.name: section.type
    for section in fields(Settings)
    if section.name not in ("kafka", *TABLES)
}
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
    """Load settings by dotted key, such as `join.window`. Each source overrides those after it."""
    variables = without_service_links(environment or {}, "service.host" in (flags or {}))
    if file is None and variables.get(_FILE):
        file = Path(variables[_FILE])
    given = [
        *((key, value, "") for key, value in (defaults or {}).items()),
        *(_from_file(file) if file else ()),
        *_from_environment(variables),
        *((key, value, "") for key, value in (flags or {}).items()),
    ]
    kafka = KafkaProperties({"bootstrap.servers": "localhost:9092"})
    values: dict[str, dict[str, Any]] = {name: {} for name in _SECTIONS}
    tables = Tables()
    for key, value, place in given:
        section, _, name = key.partition(".")
        if section in TABLES:
            tables.set(key.split("."), value, place)
            continue
        if section == "kafka" and name:
            kafka[name] = str(value).lower() if isinstance(value, bool) else str(value)
            continue
        key = key.replace("-", "_")
        if key not in KEYS:
            raise unknown(key, [*KEYS, *TABLES, _BROKERS], place)
        values[section][KEYS[key].name] = checked(key, KEYS[key].type, value, place)
    # Docker and Kubernetes write an address as tcp://host:port, which librdkafka does not take.
    kafka["bootstrap.servers"] = re.sub(r"(?i)\btcp://", "", kafka["bootstrap.servers"])
    sections = {name: _SECTIONS[name](**values[name]) for name in _SECTIONS}
    return _with_horizon(
        Settings(kafka=kafka, **sections, **tables.sections(sections["rank"].size))
    )


def _with_horizon(settings: Settings) -> Settings:
    """Stretch a horizon that is not set to the longest reward's window, and check one that is."""
    join, retention = settings.join, settings.topics.retention
    spans = {f"rewards.{kind}.window": reward.window for kind, reward in settings.rewards.items()}
    for key, window in spans.items():
        if 0 < join.horizon < window:
            raise CarouselError(
                f"join.horizon cannot be {join.horizon:g} s: it must be at least {key} "
                f"({window:g} s)."
            )
    for key, span in (spans | {"join.horizon": join.horizon}).items():
        if span > retention:
            raise CarouselError(
                f"{key} cannot be {span:g} s: it must be at most topics.retention "
                f"({retention:g} s). Raise that, and the retention.ms of topics that exist."
            )
    longest = max(spans.values(), default=0)
    return (
        replace(settings, join=replace(join, horizon=longest))
        if longest > join.horizon_s
        else settings
    )


def declared(settings: Settings) -> dict[str, str]:
    """Return the named tables that are not empty, as JSON."""
    tables = {name: getattr(settings, name) for name in TABLES}
    return {name: msgspec.json.encode(table).decode() for name, table in tables.items() if table}


def to_environment(settings: Settings) -> dict[str, str]:
    """Return the variables from which another process loads the same settings."""
    values = {f"kafka.{name}": value for name, value in settings.kafka.items()}
    for key, field in KEYS.items():
        value = getattr(getattr(settings, key.partition(".")[0]), field.name)
        values[key] = ",".join(value) if isinstance(value, tuple) else str(value)
    return {variable(key): value for key, value in (values | declared(settings)).items()}


def variable(key: str) -> str:
    return _PREFIX + key.upper().replace(".", "_")


def _from_file(path: Path) -> Iterator[tuple[str, object, str]]:
    def flatten(table: Mapping[str, object], above: str) -> Iterator[tuple[str, object, str]]:
        for name, value in table.items():
            if isinstance(value, dict) and above + name not in TABLES:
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
    keys = {variable(key): key for key in [*KEYS, *TABLES, _BROKERS, *_UNDERSCORED]}
    keys[f"{_PREFIX}BOOTSTRAP_SERVERS"] = _BROKERS
    for name, value in environment.items():
        if not name.startswith(_PREFIX) or not value or name == _FILE:
            continue
        name = name.replace("__", "_")
        if name in keys:
            yield keys[name], value, f"{name}: "
        elif name.startswith(f"{_PREFIX}KAFKA_"):
            yield name.removeprefix(_PREFIX).lower().replace("_", "."), value, f"{name}: "
        else:
            raise unknown(name, keys, "")

"""Says how long the id of a deleted user may remain in older records."""

from stream import events
from stream.config import Settings
from stream.kafka.broker import KafkaBroker

_WITH_IDS = (
    *("requests", "responses", "replies", "impressions", "clicks"),
    *("observations", "join_state", "forwarded", "dead_letters", "profiles"),
)
_DAY_S = 86400


def remains_until(broker: KafkaBroker, settings: Settings, now: float) -> dict[str, str | None]:
    """Return the date for each topic and for the checkpoints. None stands for no known limit."""
    dates: dict[str, str | None] = {}
    for name, layout in broker.layouts([*map(settings.topics.name, _WITH_IDS)]).items():
        retention = int(layout.config.get("retention.ms", -1)) / 1000
        segment = int(layout.config.get("segment.ms", 0)) / 1000  # only a closed one expires
        dates[name] = _day_after(now + retention + segment) if retention >= 0 else None
    return dates | {"checkpoints": _day_after(now + max(30, settings.update.keep) * _DAY_S)}


def _day_after(seconds: float) -> str:
    return f"{events.moment(seconds + _DAY_S):%Y-%m-%d}"

"""The settings that a checkpoint records: those that shape its model and its carousels."""

from stream.config.schema import Settings
from stream.config.sources import KEYS, declared
from stream.config.tables import TABLES

Recorded = dict[str, str | bool | int | float]

_RECORDED = (
    "policy.",
    "attributes.",
    "items.",
    "taste.histories",
    "taste.keep",
    "taste.text",
    "xquad.",
    "rank.size",
    "rank.control_share",
    "join.window",
    "join.visible",
)


def record(settings: Settings) -> Recorded:
    keys = (*_RECORDED, "topics.retention") if settings.rewards else _RECORDED  # bounds a window
    values = {
        key: getattr(getattr(settings, key.partition(".")[0]), field.name)
        for key, field in KEYS.items()
        if key.startswith(keys)
    }
    return declared(settings) | {
        k: ",".join(v) if isinstance(v, tuple) else v for k, v in values.items()
    }


def known(recorded: Recorded) -> Recorded:
    """Return the recorded settings, without any that only another release has."""
    return {key: value for key, value in recorded.items() if key in KEYS or key in TABLES}

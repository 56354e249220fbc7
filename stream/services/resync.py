"""Changes to a topic that a service must not pass over unless the operator says so."""

import logging

from stream.errors import CarouselError
from stream.kafka.transport import Topic

log = logging.getLogger(__name__)


def changed(name: str, before: Topic, now: Topic) -> CarouselError:
    """Return the error for a topic that was made again, or given more partitions."""
    if now.was_remade_since(before):
        return CarouselError(
            f"The topic {name} was deleted and made again, so its unread records are gone. "
            "Start once with --resync to go on from its beginning."
        )
    return CarouselError(
        f"The topic {name} went from {before.partitions} to {now.partitions} partitions, which may "
        "have parted impressions from their clicks. Start once with --resync to go on."
    )


def go_on_or_stop(problem: CarouselError, resync: bool) -> None:
    """Raise the problem or, under `--resync`, only log it."""
    if not resync:
        raise problem
    log.warning("Going on, as --resync is set: %s", problem)

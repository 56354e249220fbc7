"""The source of users' features in a service, which counts and logs the bad ones."""

import logging

from prometheus_client import Counter

from stream.config import Settings
from stream.core.features import FeatureSource
from stream.files.features import users_file
from stream.log_throttle import LogThrottle

log = logging.getLogger(__name__)


def feature_source(settings: Settings, bad_features: Counter) -> FeatureSource:
    throttle = LogThrottle()

    def on_bad(flaw: str) -> None:
        bad_features.inc()
        if count := throttle.due():
            log.warning("Not using all of a user's features (%d so far): %s.", count, flaw)

    return FeatureSource(users_file(settings), on_bad)

"""The model in a process, with no Kafka. This is public API."""

import logging
import os
import time
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from stream import config, events
from stream.batch import sound_features
from stream.config import recorded
from stream.core.columns import UserColumns
from stream.core.features import FeatureSource, flaw
from stream.core.join import Events, Held, MatchSettings, hold, match
from stream.core.learn import Learner
from stream.core.observation import Observation, pack
from stream.core.rank import Responder
from stream.diversity import Budget
from stream.errors import CarouselError
from stream.events import Click, Impression, Item, Request, Response
from stream.files import checkpoints
from stream.files.features import users_file
from stream.log_throttle import LogThrottle
from stream.values import messages
from stream.wire.checkpoint import Checkpoint, Progress

log = logging.getLogger(__name__)

Fields = Mapping[str, Any]

_REMEMBERED = 100_000  # responses, whose features an impression of ids alone takes


class Learned(NamedTuple):
    """What one call of `Recommender.learn` learned from."""

    carousels: int
    clicks: int
    late_clicks: int  # left out, as they are stamped outside `join.window`


class Recommender:
    """Ranks and learns as the services do, for a notebook, a batch job or a small app.

    `settings` has the services' dotted keys. Every call takes the types of `stream.events`, or
    dicts with the same fields. A wrong argument raises `CarouselError` and changes nothing.
    It is not safe to call from two threads at once.
    """

    def __init__(self, settings: Mapping[str, object] | None = None, seed: int | None = None):
        if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
            raise CarouselError(f"seed cannot be {seed!r}: expected a whole number, 0 or more.")
        self._settings = config.load(_by_key(settings))
        self._learner = Learner(self._settings.learner, seed)
        self._features = FeatureSource(users_file(self._settings), self._warn)
        self._throttle = LogThrottle()
        self._rng = np.random.default_rng(seed)
        self._budget = Budget(self._settings.xquad)
        self._version, self._progress = 0, Progress()
        self._responder: Responder | None = None  # built again after each change
        self._responses: OrderedDict[str, Held[Response, str]] = OrderedDict()

    @classmethod
    def load(
        cls,
        checkpoint: str | os.PathLike[str],
        settings: Mapping[str, object] | None = None,
        seed: int | None = None,
    ) -> Self:
        """Open a checkpoint, or a folder's newest. `settings` override those that it records."""
        try:
            saved = checkpoints.read_newest(_as_path(checkpoint))
        except OSError as error:
            raise CarouselError(f"{checkpoint}: {error.strerror}.") from None
        loaded = cls({**recorded.known(saved.settings), **_by_key(settings)}, seed)
        loaded._learner = saved.learner(loaded._settings.learner)
        loaded._version, loaded._progress = saved.version, saved.progress
        return loaded

    def update_items(self, items: Iterable[Item | Fields]) -> None:
        """Activate and deactivate items. One given without attributes keeps those that it has."""
        changes, catalogue = messages(Item, items, "items"), self._learner.catalogue
        counted = catalogue.active if catalogue.evicts else catalogue.numbers
        new = {item.item_id for item in changes if item.active and item.item_id not in counted}
        if len(new) > catalogue.room:
            raise CarouselError(f"That would be past the limit of {catalogue.capacity:,} items.")
        for item in changes:
            catalogue.set_active(item.item_id, item.active, item.attributes)
        self._responder = None

    def rank(self, requests: Iterable[Request | Fields]) -> list[Response]:
        """Return a response for each request, in order. A batch is quicker than one at a time."""
        checked = messages(Request, requests, "requests")
        _check_features(checked, self._fixed_length(), "requests")
        if self._responder is None:
            learner = self._learner
            self._responder = Responder(
                self._settings.ranker,
                learner.model() if self._version or any(learner.totals) else None,
                learner.catalogue.active,
                learner.profiles,
                self._rng,
                version=self._version,
                features=self._features,
                budget=self._budget,
            )
        now = time.time()
        responses = self._responder.respond(checked, now).responses
        for response in responses:
            self._responses.pop(response.request_id, None)
            self._responses[response.request_id] = hold(copy(response), now, now, "")
        while len(self._responses) > _REMEMBERED:
            self._responses.popitem(last=False)
        return responses

    def learn(
        self, impressions: Iterable[Impression | Fields], clicks: Iterable[Click | Fields] = ()
    ) -> Learned:
        """Learn from one batch of impressions, with all of their clicks.

        An impression that names no user or features takes those of its response, if that is one
        of the last 100,000 from `rank`.
        """
        shown = messages(Impression, impressions, "impressions")
        observations, late = self._join(shown, messages(Click, clicks, "clicks"))
        learner = self._learner
        self._features.complete_observations(observations, UserColumns())
        _check_observed(observations, self._fixed_length())
        if observations:
            learner.learn(learner.batch(observations))
            self._note_span(shown)
            self._version, self._responder = self._version + 1, None
        return Learned(len(observations), sum(len(seen.clicked) for seen in observations), late)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint for `Recommender.load` and `carousel updater --restore`."""
        saved = Checkpoint.of(
            self._learner, self._version, time.time(), self._progress, self._settings
        )
        checkpoints.write(_as_path(path), saved)

    def _join(
        self, impressions: Sequence[Impression], clicks: Sequence[Click]
    ) -> tuple[list[Observation], int]:
        """Return the observations, and how many clicks were stamped outside their window."""
        _check_features(impressions, self._fixed_length(), "impressions")
        by_request: dict[str, list[tuple[Impression | Click, str]]] = {}
        kinds: dict[str, Sequence[Impression | Click]] = {
            "impressions": impressions,
            "clicks": clicks,
        }
        for name, given in kinds.items():
            for at, event in enumerate(given):
                by_request.setdefault(event.request_id, []).append((event, f"{name}[{at}]"))
        observations, late, matching = [], 0, MatchSettings.of(self._settings)
        for request_id, found in by_request.items():
            matched = match(self._held(found, self._responses.get(request_id)), matching)
            for reason, detail, click in matched.rejects:
                if reason != "late_click":
                    raise CarouselError(
                        f"{click.origin}: {detail}. Pass each click with its impression."
                    )
            observations += matched.observations
            late += len(matched.rejects)
        return observations, late

    @staticmethod
    def _held(
        found: Sequence[tuple[Impression | Click, str]], response: Held[Response, str] | None
    ) -> Events[str]:
        """An event with no timestamp is taken to be as old as the first with one, or else new."""
        stamps = [None if e.timestamp is None else events.seconds(e.timestamp) for e, _ in found]
        usual = next((stamp for stamp in stamps if stamp is not None), time.time())
        held: Events[str] = Events()
        for (event, place), given in zip(found, stamps, strict=True):
            stamp = usual if given is None else given
            held.add(hold(copy(event), stamp, stamp, place))
        if response:
            held.add(Held(response.event, usual, usual, None, response.features))
        return held

    def _warn(self, flaw: str) -> None:
        if count := self._throttle.due():
            log.warning("Not using all of a user's features (%d so far): %s.", count, flaw)

    def _fixed_length(self) -> int:
        """Return the one length of features that is taken, or 0 if the features may grow."""
        columns = self._learner.columns
        return columns.features if columns.fixed else 0

    def _note_span(self, impressions: Sequence[Impression]) -> None:
        """Stamped events may be from the topics, and an updater must not learn them again."""
        times = [events.seconds(i.timestamp) for i in impressions if i.timestamp is not None]
        if times:
            times += self._progress.logged or ()
            self._progress.logged = min(times), min(max(times), time.time())


def _check_features(given: Sequence[Request | Impression], width: int, name: str) -> None:
    """Refuse what the services would take for the average user. A width of 0 takes any length."""
    packed = [pack(message.features) for message in given]
    for at in np.flatnonzero(~sound_features(packed, width)).tolist():
        if features := packed[at]:
            raise CarouselError(f"{name}[{at}]: {flaw(features, width)}.")


def _check_observed(observations: Sequence[Observation], width: int) -> None:
    """Refuse features of another width that came from a response or the users file."""
    for seen in observations:
        if width and seen.features and len(seen.features) != 4 * width:
            raise CarouselError(f"Impression {seen.request_id!r}: {flaw(seen.features, width)}.")


def _by_key(settings: Mapping[str, object] | None) -> dict[str, object]:
    if settings is not None and not isinstance(settings, Mapping):
        raise CarouselError('settings must be a dict, such as {"xquad.kind": "off"}.')
    return {
        str(key): os.fspath(value) if isinstance(value, os.PathLike) else value
        for key, value in (settings or {}).items()
    }


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise CarouselError(f"A checkpoint is named by a path, not by a {type(path).__name__}.")
    return Path(path)

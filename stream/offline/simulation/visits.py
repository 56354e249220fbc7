"""A site's own log of interactions, replayed under simulated browsing.

The first half of the visits is known from the start. The rest come in equal rounds, after each of
which a recommender may learn; a user's own earlier visits are known at once. Before each visit the
user gets a carousel, and is likely to click just the items of that visit.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from stream import events, limits
from stream.batch import EMPTY, Bools, Ints
from stream.core.taste.fitting import among
from stream.errors import CarouselError
from stream.events import Interaction
from stream.world import Browsing, browse, expected_clicks

WANTED, UNWANTED = 0.3, 0.001  # the chance of a click on an item that is seen
MOST_INTERACTIONS = 5_000_000


class Visits:
    """A log's visits, the earliest first. Items are numbered by their first interaction."""

    def __init__(self, interactions: Iterable[Interaction]) -> None:
        by_visit: dict[tuple[float, str], list[Interaction]] = {}
        for count, each in enumerate(interactions):
            if count == MOST_INTERACTIONS:
                raise CarouselError(
                    f"A simulation takes up to {MOST_INTERACTIONS:,} interactions. Take some of "
                    "the users, or the latest months, with --query."
                )
            time = events.seconds(each.timestamp or 0)
            by_visit.setdefault((time, each.user_id or ""), []).append(each)
        keys, self.numbers = sorted(by_visit), dict[str, int]()
        self.interactions = [by_visit[key] for key in keys]
        self.times = np.array([time for time, _ in keys])
        self.user_ids = [user_id or None for _, user_id in keys]
        self.items: list[Ints] = []
        self._earlier: list[int] = []  # how many of its user's items came before each visit
        had: dict[str | None, list[int]] = defaultdict(list)
        for user_id, own in zip(self.user_ids, self.interactions, strict=True):
            item_ids = sorted({each.item_id for each in own})
            self.items.append(
                np.array([self.numbers.setdefault(i, len(self.numbers)) for i in item_ids])
            )
            self._earlier.append(len(had[user_id]))
            had[user_id] += self.items[-1].tolist() if user_id else ()
        self._had = {user_id: np.array(items, int) for user_id, items in had.items()}
        if len(self.numbers) > limits.ITEMS:
            raise CarouselError(
                f"The log has {len(self.numbers):,} items; the limit is {limits.ITEMS:,}."
            )
        self.item_ids = list(self.numbers)

    def __len__(self) -> int:
        return len(self.times)

    def before(self, visit: int) -> Ints:
        """Return the items of its user's earlier visits, once for each visit."""
        return self._had[self.user_ids[visit]][: self._earlier[visit]]


class Contestant(Protocol):
    """A recommender under test."""

    def begin(self, known: int, items: int) -> None:
        """Start a round, in which so many visits may be learned from and so many items shown."""

    def rank(self, visits: Sequence[int], size: int) -> Ints:
        """Return a list for each of these visits, which are of different users."""

    def observe(self, visits: Sequence[int], clicks: Bools) -> None:
        """Take the clicks on those lists. The visits have now happened."""


class Earned(NamedTuple):
    """Expected clicks a carousel."""

    clicks: float
    new_to_user: float  # on items that the user had not had
    by_round: list[float]


@dataclass(frozen=True)
class Contest:
    """The rules under which a log is replayed."""

    visits: Visits
    rounds: int = 40
    size: int = 12
    visible: int = 3
    browse: Browsing = "fading"

    def __post_init__(self) -> None:
        if len(self.visits) < 2 * self.rounds:
            raise CarouselError(
                f"The log has {len(self.visits):,} visits, which is too few for {self.rounds} "
                "rounds. A visit is all that one user did at one timestamp. Lower --rounds."
            )

    def play(
        self, one: Contestant, seed: int = 0, on_round: Callable[[], None] = lambda: None
    ) -> Earned:
        visits, rng, items = self.visits, np.random.default_rng([seed, 1]), 0
        earned, half = np.zeros((2, len(visits))), len(visits) // 2
        rounds = np.array_split(np.arange(half, len(visits)), self.rounds)
        newest = np.maximum.accumulate([own.max() for own in visits.items])
        for played in rounds:
            one.begin(int(played[0]), items := int(newest[played[-1]]) + 1)
            for wave in self._waves(played.tolist()):
                lists = one.rank(wave, min(self.size, items))
                rows = list(zip(wave, lists, strict=True))
                wanted = np.array([among(own, visits.items[visit]) for visit, own in rows])
                had = np.array([among(own, visits.before(visit)) for visit, own in rows])
                chances = np.where(wanted, WANTED, UNWANTED) * (lists != EMPTY)
                earned[0, wave] = expected_clicks(self.browse, chances, self.visible)
                earned[1, wave] = expected_clicks(self.browse, chances * ~had, self.visible)
                one.observe(wave, browse(self.browse, chances, self.visible, rng))
            on_round()
        clicks, new = earned[:, half:].mean(axis=1).tolist()
        return Earned(clicks, new, [float(earned[0, played].mean()) for played in rounds])

    def _waves(self, played: list[int]) -> list[list[int]]:
        """Split a round into each user's first visit in it, each one's second, and so on."""
        waves: dict[int, list[int]] = {}
        counts = Counter[str | None]()
        for visit in played:
            user_id = self.visits.user_ids[visit]
            waves.setdefault(counts[user_id], []).append(visit)
            counts[user_id] += user_id is not None
        return list(waves.values())

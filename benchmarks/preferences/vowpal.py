"""Vowpal Wabbit in the same worlds, with the same features and attributes.

It learns online by logistic loss from the observed prefix. It has the user, the item's id and the
item's attributes, their crosses, and the slot, so that it can allow for attention. Asking it for
each user and item would take an hour a run, so its weights are read out after each round and the
lists are chosen here. `check` holds those scores to its own predictions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.preferences.worlds import Site
from stream.batch import Carousels, Floats
from stream.config.attributes import AttributeSettings
from stream.core.learn.vocabulary import Vocabulary
from stream.events import Attributes
from stream.feedback import observed_prefix
from stream.offline.simulation import Run
from stream.world import browse, expected_clicks

_SIZE, _VISIBLE, _BITS = 12, 3, 22
_FNV = 16777619  # by which it hashes a cross


class Setting(NamedTuple):
    """One point of the search."""

    options: str
    crosses: tuple[str, ...]  # of U, the user, with A, the item's attributes, and I, its id
    epsilon: float = 0  # each slot's chance of a random item
    temperature: float = 0  # of a softmax over the logits

    def __str__(self) -> str:
        crosses = "".join(f" -q {cross}" for cross in self.crosses)
        explore = f"ε {self.epsilon}" if self.epsilon else f"softmax at {self.temperature}"
        return f"{self.options}{crosses}, {explore}"


SEARCH = (
    Setting("-l 0.5", ("UA", "UI"), epsilon=0.1),
    Setting("-l 0.5", ("UA",), epsilon=0.1),
    Setting("-l 0.5", ("UA",), temperature=0.2),
    Setting("-l 0.15", ("UA",), temperature=0.1),
    Setting("-l 0.5", (), temperature=0.2),
    Setting("-l 1.5", (), temperature=0.3),
    Setting("--ftrl --ftrl_alpha 0.5 --ftrl_beta 1", ("UA",), temperature=0.2),
    Setting("--ftrl --ftrl_alpha 1 --ftrl_beta 1", (), temperature=0.25),
)


def play(site: Site, setting: Setting, seed: int) -> Run:
    world, rng, count = site.world, np.random.default_rng(seed), site.users_per_round
    given = world.users.features
    # Standardised, and of unit length in all.
    scaled = (given - given.mean(axis=0)) / given.std(axis=0) / max(given.shape[1], 1) ** 0.5
    users = np.hstack([scaled, _columns(world.user_attributes, len(given))])
    model = _Model(setting, users, _columns(world.item_attributes, len(world.item_ids)))
    earned = []
    for number in range(1, site.scenario.rounds + 1):
        rows, active = rng.integers(len(users), size=count), np.flatnonzero(world.active(number))
        items = active[_lists(model.scores(rows, active), setting, rng)]
        chances = world.chances(rows, items)
        clicks = browse("fading", chances, _VISIBLE, rng)
        visible = np.full(count, _VISIBLE)
        model.learn(rows, Carousels(world.users[rows], [], items, clicks, visible, visible))
        earned.append(expected_clicks("fading", chances, _VISIBLE).mean())
    model.check()
    return Run([0.0], {"expected_clicks": float(np.mean(earned))})


class _Model:
    """A workspace, and its weights as matrices."""

    def __init__(self, setting: Setting, users: Floats, attributes: Floats) -> None:
        from vowpalwabbit import Workspace

        crosses = "".join(f" -q {cross}" for cross in setting.crosses)
        options = f"--quiet --loss_function logistic -b {_BITS} {setting.options}{crosses}"
        self._vw = vw = Workspace(options)
        self._users, self._attributes, self._crosses = users, attributes, setting.crosses
        self._user_texts = [_text("U", row) for row in users]
        self._item_texts = [f"|I f{n} {_text('A', row)}" for n, row in enumerate(attributes)]
        sizes = {"U": users.shape[1], "A": attributes.shape[1], "I": len(attributes)}
        self._hashes = {
            space: np.array(
                [vw.hash_feature(f"f{n}", vw.hash_space(space)) for n in range(size)], int
            )
            for space, size in sizes.items()
        }

    def learn(self, rows: np.ndarray, carousels: Carousels) -> None:
        lists, slots = np.nonzero(observed_prefix(carousels))
        labels = np.where(carousels.clicks[lists, slots], 1, -1)
        columns = labels, rows[lists], carousels.items[lists, slots], slots
        users, items = self._user_texts, self._item_texts
        for label, user, item, slot in zip(*(each.tolist() for each in columns), strict=True):
            self._vw.learn(f"{label} {users[user]} {items[item]} |S s{slot}")

    def scores(self, rows: np.ndarray, items: np.ndarray) -> Floats:
        """The logits, less the terms that are the same for every item."""
        hashes, attributes = self._hashes | {"I": self._hashes["I"][items]}, self._attributes[items]
        own = self._weights(hashes["I"]) + attributes @ self._weights(hashes["A"])
        tastes = np.zeros((self._users.shape[1], len(items)), np.float32)
        for _, space in self._crosses:
            crossed = self._weights(hashes["U"][:, None] * _FNV ^ hashes[space])
            tastes += crossed if space == "I" else crossed @ attributes.T
        return self._users[rows] @ tastes + own

    def check(self) -> None:
        items = np.arange(min(20, len(self._item_texts)))
        own = [self._vw.predict(f"{self._user_texts[0]} {self._item_texts[n]}") for n in items]
        if np.ptp(self.scores(np.zeros(1, int), items)[0] - own) > 0.01:
            raise RuntimeError("The weights that were read out do not give Vowpal Wabbit's scores.")

    def _weights(self, hashes: np.ndarray) -> Floats:
        places = (hashes.ravel() % 2**_BITS).tolist()
        return np.array([*map(self._vw.get_weight, places)], np.float32).reshape(hashes.shape)


def _columns(attributes: Sequence[Attributes] | None, count: int) -> Floats:
    return Vocabulary().describe_items(attributes or [None] * count, AttributeSettings(), ())


def _text(space: str, row: Floats) -> str:
    return " ".join([f"|{space}", *(f"f{n}:{row[n]:.4g}" for n in np.flatnonzero(row))])


def _lists(scores: Floats, setting: Setting, rng: np.random.Generator) -> np.ndarray:
    draws = np.maximum(rng.standard_exponential(scores.shape, np.float32), 1e-30)
    scores = scores - (setting.temperature or 1e-4) * np.log(draws)  # which also breaks ties
    best = np.argpartition(scores, -_SIZE)[:, -_SIZE:]
    lists = np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1)), 1)
    for slot in range(_SIZE):
        drawn = rng.integers(scores.shape[1], size=len(lists))
        taken = (rng.random(len(lists)) < setting.epsilon) & (lists != drawn[:, None]).all(axis=1)
        lists[taken, slot] = drawn[taken]
    return lists

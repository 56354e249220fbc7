"""Each surface's rates, and its A/B results by the `variant` that carousels carry."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice

import msgspec
import numpy as np

from stream.batch import Floats
from stream.core.observation import Observation
from stream.errors import CarouselError
from stream.files.disksort import DiskSort
from stream.files.names import folded
from stream.offline.replay.arms import CAROUSELS, Arms, check_split
from stream.offline.replay.logged import Logged
from stream.offline.replay.results import Split, Surface, Variant

MOST = 100  # variants, and surfaces
_BASELINES = ("control", "baseline", "default")
_USERS_AT_A_TIME = 10_000
_TOTALS = 5

Weights = Mapping[str, float]
_Row = tuple[str, str, str, list[float]]  # a user, a surface, a variant, and their totals

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Row).decode


@dataclass(frozen=True, slots=True)
class Plan:
    """What is known of the A/B tests, beyond the log."""

    baseline: str | None = None
    split: Weights | None = None  # for every surface
    arms: Mapping[str, Weights] = field(default_factory=dict)  # by surface


class _Group:
    """The carousels of one surface, or of all: as a whole, and by variant."""

    def __init__(self, totals: Floats, values: tuple[float, float] | None) -> None:
        self.whole, self.arms = Arms(totals, values), Arms(totals, values)
        self.in_several = 0
        self._waiting: dict[str | None, list[list[float]]] = defaultdict(list)

    def add_user(self, rows: list[_Row]) -> None:
        by_variant: dict[str | None, list[list[float]]] = defaultdict(list)
        for _, _, variant, totals in rows:
            by_variant[None].append(totals)
            if variant:
                by_variant[variant].append(totals)
        self.in_several += len(by_variant) > 2
        for name, own in by_variant.items():
            self._waiting[name].append(own[0] if len(own) == 1 else np.sum(own, axis=0))

    def flush(self) -> None:
        for name, users in self._waiting.items():
            (self.arms if name else self.whole).add(name or "", np.array(users))
        self._waiting.clear()


class Variants:
    """Gathers each user's totals on disk, so that memory does not grow with the users."""

    def __init__(self, by_user: DiskSort, plan: Plan, with_value: bool) -> None:
        self._by_user, self._plan, self._with_value = by_user, plan, with_value
        self._variants: set[str] = set()
        self._totals: dict[str, Floats] = {}  # by surface
        self._values: dict[str, tuple[float, float]] = {}  # a carousel's least and most
        self._left_out: Counter[str] = Counter()  # carousels past the first MOST, by what of

    def note(self, seen: Observation) -> None:
        """Take note of a carousel's variant. Call it on every one before `check` and `add`."""
        if seen.variant and len(self._variants) < MOST:
            self._variants.add(seen.variant)

    def check(self) -> None:
        """Refuse a baseline that the log does not hold, or a split of which it holds no variant."""
        plan = self._plan
        baseline = [] if plan.baseline is None else [plan.baseline]
        for flag, names in (("--baseline", baseline), ("--split", [*(plan.split or ())])):
            if names and self._variants.isdisjoint(names):
                known = ", ".join(map(repr, sorted(self._variants)[:10])) or "none"
                raise CarouselError(
                    f"{flag}: no carousel has the variant {names[0]!r}. The logs have {known}."
                )

    def add(self, logged: Logged, values: Floats) -> None:
        counts = (logged.visible.sum(1), logged.visible_clicks.sum(1), logged.clicks.any(1))
        totals = np.column_stack([np.ones(len(logged)), *counts, values])
        records, rows_of = [], defaultdict(list)
        for row, (seen, own) in enumerate(zip(logged.observations, totals.tolist(), strict=True)):
            surface, variant = seen.surface or "", seen.variant or ""
            if surface not in self._totals and len(self._totals) == MOST:
                self._left_out["surfaces"] += 1
                surface = ""
            if surface not in self._totals:
                self._totals[surface] = np.zeros(_TOTALS)
            if variant and variant not in self._variants:
                self._left_out["variants"] += 1
                variant = ""
            user = f"u{seen.user_id}" if seen.user_id else f"r{seen.request_id}"
            records.append((user, surface, 0, _encode((user, surface, variant, own))))
            rows_of[surface].append(row)
        self._by_user.extend(records)
        for surface, rows in rows_of.items():
            self._totals[surface] += totals[rows].sum(axis=0)
            least, most = self._values.get(surface, (0, 0))
            self._values[surface] = min(least, values[rows].min()), max(most, values[rows].max())

    def results(self) -> tuple[Surface | None, dict[str, Surface]]:
        """Return the log as one surface, and each surface, the largest first."""
        if not self._totals:
            return None, {}
        names = sorted(self._totals, key=lambda name: (-self._totals[name][CAROUSELS], name))
        groups = {name: self._group([name]) for name in names}
        pooled = self._group(names) if len(names) > 1 else None
        users = (list(rows) for _, rows in groupby(map(_decode, self._by_user), lambda r: r[0]))
        while some := list(islice(users, _USERS_AT_A_TIME)):
            for rows in some:
                for name, own in groupby(rows, lambda row: row[1]):
                    groups[name].add_user(list(own))
                if pooled:
                    pooled.add_user(rows)
            for group in filter(None, [*groups.values(), pooled]):
                group.flush()
        surfaces = {name: self._surface(name, group) for name, group in groups.items()}
        return self._surface("", pooled) if pooled else surfaces[names[0]], surfaces

    def warnings(self) -> Iterator[str]:
        for what, count in self._left_out.items():
            yield f"Only the first {MOST} {what} are told apart, not those of {count:,} carousels."

    def _group(self, surfaces: list[str]) -> _Group:
        values = [value for name in surfaces for value in self._values[name]]
        totals = np.sum([self._totals[name] for name in surfaces], axis=0)
        return _Group(
            totals, (float(min(values)), float(max(values))) if self._with_value else None
        )

    def _surface(self, name: str, group: _Group) -> Surface:
        users, wanted = group.arms.users, self._plan.baseline
        baseline = wanted if wanted in users else min(users, key=_as_baseline, default=None)
        variants = group.arms.against(baseline) if baseline else {}
        split = check_split(users, self._plan.split or self._plan.arms.get(name, {}))
        whole = group.whole.rates("")
        warnings = _warnings(variants, split, group.in_several)
        return Surface(
            whole.impressions,
            whole.ctr,
            whole.clicked,
            whole.value,
            variants,
            baseline,
            split,
            group.in_several,
            [f"{name}: {warning}" if name else warning for warning in warnings],
        )


def _as_baseline(name: str) -> tuple[int, str]:
    known = name.lower() in _BASELINES
    return _BASELINES.index(name.lower()) if known else len(_BASELINES), name


def _warnings(variants: dict[str, Variant], split: Split | None, in_several: int) -> Iterator[str]:
    alike = defaultdict(list)
    for name in variants:
        alike[folded(name)].append(repr(name))
    for names in alike.values():
        if len(names) > 1:
            yield (
                f"The variants {' and '.join(names)} differ only in case, spaces or the like, "
                "and are compared as separate arms. If they are one, give it one spelling."
            )
    if split and not split.ok:
        users = {name: variants[name].users if name in variants else 0 for name in split.planned}
        shares = ", ".join(
            f"{name} has {users[name] / sum(users.values()):.1%} for a planned {share:.1%}"
            for name, share in split.planned.items()
        )
        yield (
            f"The users were not split as planned: {shares}. If the shares changed, replay only "
            "the time since. Otherwise an arm is losing events, and the result is biased."
        )
    if in_several:
        yield (
            f"{in_several:,} of the users saw more than one variant, and count in each. That "
            "blurs a difference between the arms."
        )

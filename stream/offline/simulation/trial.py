"""Tries policies on a site's own log, beside the rules of thumb."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from stream.config import Settings
from stream.config.named import DEFAULT
from stream.core.catalogue import Catalogue
from stream.core.learn import Learner
from stream.core.rank import Router
from stream.events import Request
from stream.offline.simulation.contestants import Ours, rules_of_thumb
from stream.offline.simulation.visits import Contest, Earned
from stream.policies import check

_USERS, _SHOWN = 3, 4  # whose rows are shown, and how many items of each list


class Row(NamedTuple):
    """A user's latest items and the start of their next row, by title."""

    user_id: str
    latest: list[str]
    row: list[str]
    because: list[str | None]


@dataclass(frozen=True)
class Trial:
    """Each policy with each seed, on one log."""

    contest: Contest
    catalogue: Catalogue  # what is known of items; its active ones may never have been had
    settings: Settings
    names: Sequence[str]
    seeds: range

    def __post_init__(self) -> None:
        for name in self.names:
            check(name)

    @property
    def rounds(self) -> int:
        return len(self.names) * len(self.seeds) * self.contest.rounds

    def run(self, on_round: Callable[[str], None]) -> dict[str, Any]:
        """Return what `simulate --json` prints. `on_round` is told the policy of each round."""
        contest, visits, policies = self.contest, self.contest.visits, {}
        with threadpool_limits(1):
            for name in self.names:
                own = replace(self.settings, policy=replace(self.settings.policy, name=name))
                ours = ((Ours(visits, self.catalogue, own, seed), seed) for seed in self.seeds)
                runs = [contest.play(*each, partial(on_round, name)) for each in ours]
                policies[name] = _summary(runs)
            rules = {
                name: max(map(contest.play, tried))
                for name, tried in rules_of_thumb(visits).items()
            }
        users = len({*visits.user_ids} - {None})
        return {
            "log": {"visits": len(visits), "users": users, "items": len(visits.item_ids)},
            **{name: getattr(contest, name) for name in ("rounds", "size", "visible", "browse")},
            "seeds": list(self.seeds),
            "policies": policies,
            "baselines": {name: _summary([earned]) for name, earned in rules.items()},
        }

    def model(self) -> Learner:
        """Return a model of the whole log and catalogue, which has seen no simulated click."""
        visits, known = self.contest.visits, self.catalogue
        learner = Learner(
            replace(self.settings.learner, policy=replace(self.settings.policy, name=self.names[0]))
        )
        ids = sorted(known.active) if known.ids else visits.item_ids
        learner.items.stock(Catalogue(ids, ids, known.attributes, known.embeddings))
        done = zip(visits.interactions, visits.times.tolist(), strict=True)
        learner.tastes.add((each, time) for own, time in done for each in own)
        learner.tastes.refresh(learner.items.catalogue())
        return learner

    def rows(self, learner: Learner) -> list[Row]:
        """Return the rows of the last users who have been there before."""
        visits, rng = self.contest.visits, np.random.default_rng(self.seeds[0])
        returning = [visit for visit in range(len(visits)) if len(visits.before(visit))]
        lasts = list({visits.user_ids[visit]: visit for visit in returning[-100:]}.values())[
            -_USERS:
        ]
        router = Router.of(self.settings, learner, {DEFAULT: learner.model()}, rng, {})
        requests = [Request("-", visits.user_ids[v], size=_SHOWN, because=True) for v in lasts]
        return [
            Row(
                served.user_id or "",
                [self._title(each.item_id) for each in visits.interactions[visit][:_SHOWN]],
                [*map(self._title, served.items or ())],
                [item_id and self._title(item_id) for item_id in served.because or ()],
            )
            for visit, served in zip(lasts, router.respond(requests, 0).responses, strict=True)
        ]

    def _title(self, item_id: str) -> str:
        own = self.catalogue.attributes.get(item_id, {})
        return str(next(filter(None, map(own.get, self.settings.taste.text)), item_id))


def _summary(runs: Sequence[Earned]) -> dict[str, Any]:
    return {
        "expected_clicks": float(np.mean([run.clicks for run in runs])),
        "expected_clicks_by_seed": [run.clicks for run in runs],
        "new_to_user": float(np.mean([run.new_to_user for run in runs])),
        "by_round": np.mean([run.by_round for run in runs], axis=0).tolist(),
    }

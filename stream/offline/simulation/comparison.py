"""Runs several policies, weights of xQuAD and seeds on one world."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from stream import policies
from stream.config import Settings
from stream.config.ranking import XquadSettings
from stream.errors import CarouselError
from stream.offline.simulation.report import RunSummary, fixed_list, summarise
from stream.offline.simulation.rounds import Scenario, Simulation, run
from stream.world import BaseWorld

_MOST_SLOTS = 12_000_000  # in a round


@dataclass(frozen=True)
class Comparison:
    """Each policy, under each of the xQuAD settings, with each seed."""

    settings: Settings
    scenario: Scenario
    names: Sequence[str]  # of the policies
    xquads: Sequence[XquadSettings]
    seeds: range

    def __post_init__(self) -> None:
        for name in self.names:
            policies.check(name)
        if self.scenario.users_per_round * self.settings.rank.size > _MOST_SLOTS:
            raise CarouselError(f"A round may have {_MOST_SLOTS:,} slots. Lower --users-per-round.")

    @property
    def rounds(self) -> int:
        return len(self.names) * len(self.xquads) * len(self.seeds) * self.scenario.rounds

    def run(self, world: BaseWorld, on_round: Callable[[str], None]) -> dict[str, Any]:
        """Return what `simulate --json` prints. `on_round` is told the policy of each round."""
        with threadpool_limits(1):  # the matrices are small, so more would wait for one another
            sweeps = {
                name: [self._summary(world, name, xquad, on_round) for xquad in self.xquads]
                for name in self.names
            }
        return {
            "world": {"users": len(world.users), "items": len(world.item_ids)},
            **asdict(self.scenario),
            "size": self.settings.rank.size,
            "visible": self.settings.join.visible,
            "feedback": sweeps[self.names[0]][0]["feedback"],
            "xquad": self.xquads[0].kind,
            "seeds": list(self.seeds),
            "policies": {name: sweep[0] for name, sweep in sweeps.items()},
            "best_fixed_list": fixed_list(world, self.settings, self.scenario),
            **({"sweep": sweeps} if len(self.xquads) > 1 else {}),
        }

    def _summary(
        self, world: BaseWorld, name: str, xquad: XquadSettings, on_round: Callable[[str], None]
    ) -> RunSummary:
        own = replace(self.settings, policy=replace(self.settings.policy, name=name), xquad=xquad)
        simulations = (Simulation(world, own, self.scenario, seed) for seed in self.seeds)
        summary = summarise([run(each, partial(on_round, name)) for each in simulations])
        summary["feedback"] = own.policy.feedback_rule
        if xquad.kind != "off" and xquad.weight != "auto":
            summary["lambda"] = xquad.weight  # exactly, where a mean may be rounded
        return summary

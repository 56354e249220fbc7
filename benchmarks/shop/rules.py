"""The speed of ranking in batches under rules, beside that with none, by a trained model."""

from itertools import cycle

import click
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.speed.timing import Trial, interleave, per_cpu_second, spread
from stream import config, rules
from stream.core.rank import Ranker, RequestBatch, warm_up
from stream.core.user_context import UserContext
from stream.offline.simulation import Scenario, Simulation
from stream.world.generated import reference_world, shop_world

_BATCH = 256


def _cases(pinned: str) -> dict[str, tuple[dict[str, object], dict[str, object]]]:
    """Return each one's settings, and the rules of its requests. The filter lets 95% through."""
    usual = {"filter": {"price": {"min": 5}}, "pin": {1: pinned}, "max_per": {"category": 3}}
    return {
        "no rules": ({}, {}),
        "a filter, a pin, 3 per category": ({"rules": usual}, {}),
        "the same in each request": ({}, usual),
        "the same, 1 per category": ({"rules": usual | {"max_per": {"category": 1}}}, {}),
        "a boost": ({"rules": {"boost": [{"where": {"price": {"max": 20}}, "by": 1.5}]}}, {}),
    }


@click.command(help=__doc__)
@click.option("--repeats", default=7, show_default=True)
def main(repeats: int) -> None:
    warm_up()
    print("| world | rules | lists a CPU-second | of those with no rules |\n|---|---|---:|---:|")
    for name, world in (("shop", shop_world()), ("reference", reference_world())):
        with threadpool_limits(1):
            played = Simulation(
                world, config.load({"taste.histories": False}), Scenario(20, 3000, "fading"), 0
            )
            for _ in range(played.scenario.rounds):
                played.step()
            cases = _cases(world.item_ids[7]).items()
            rates = interleave({case: _trial(played, *given) for case, given in cases}, repeats)
        for case, found in rates.items():
            print(f"| {name} | {case} | {spread(found)} | {spread(found / rates['no rules'], 2)} |")


def _trial(played: Simulation, surface: dict[str, object], added: dict[str, object]) -> Trial:
    world, learner, rng = played.world, played.learner, np.random.default_rng(0)
    attributes = {
        item_id: {"category": n % 20, "price": n % 100} | learner.items.attributes.get(item_id, {})
        for n, item_id in enumerate(world.item_ids)
    }
    users = world.users[: 8 * _BATCH]
    if world.user_attributes:
        described = [UserContext(attributes=each) for each in world.user_attributes[: len(users)]]
        users = learner.columns.extend(users, described, {})
    settings = config.load({"surfaces.home": surface}).ranker_of("home")
    ranker = Ranker(learner.model(), settings, rng, attributes=attributes)
    own = {row: rules.read(added) for row in range(_BATCH) if added}
    batches = cycle(
        RequestBatch(users[at : at + _BATCH], 12, rng.random(_BATCH), rules=own)
        for at in range(0, len(users), _BATCH)
    )
    return per_cpu_second(lambda: len(ranker.rank(next(batches)).items))


if __name__ == "__main__":
    main()

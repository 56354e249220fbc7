"""Each experiment prints its figures for one world, and returns the targets that they must meet."""

import json
import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np

from benchmarks.preferences import late, vowpal
from benchmarks.preferences.ablation import WITHOUT
from benchmarks.preferences.worlds import Site, with_useless_attributes
from stream import config
from stream.files.writing import new_file
from stream.offline.simulation import Round, Run, Simulation, run
from stream.offline.simulation.report import fixed_list

Targets = dict[str, bool]

_MUST_REACH = {"kuairec": 0.066, "kuairec-turnover": 0.039, "jester": 0.041, "shop": 0.0}
_SEARCH_SEED = 100  # not one of those that are reported


@dataclass(frozen=True)
class Store:
    """Runs that are kept on disk as they finish, so that the benchmark can stop and resume."""

    folder: Path | None
    seeds: int

    def measures(self, label: str, seed: int, play: Callable[[int], Run]) -> dict[str, float]:
        path = self.folder and self.folder / (re.sub(r"[^\w.]+", "-", f"{label} {seed}") + ".json")
        if path and path.exists():
            return json.loads(path.read_bytes())
        started = time.process_time()
        measures = play(seed).measures | {"cpu_seconds": time.process_time() - started}
        if path:
            with new_file(path) as file:
                file.write(json.dumps(measures).encode())
        return measures

    def over_seeds(self, site: Site, label: str, play: Callable[[int], Run]) -> np.ndarray:
        """Print a row, and return each seed's expected clicks a carousel."""
        runs = [self.measures(f"{site.name} {label}", seed, play) for seed in range(self.seeds)]
        clicks = np.array([each["expected_clicks"] for each in runs])
        others = {name: np.mean([each[name] for each in runs]) for name in runs[0]}
        shown = [
            f"{n} {others[n]:.3g}"
            for n in ("aplt", "lambda", "repeats", "cpu_seconds")
            if n in others
        ]
        worst = f"worst seed {clicks.min() / clicks.mean() - 1:+.1%}"
        click.echo(f"  {site.name:26}{label:52}{clicks.mean():.4f}  {worst}  {'  '.join(shown)}")
        return clicks

    def ours(
        self,
        site: Site,
        label: str = "default",
        settings: Mapping[str, object] = {},
        play: Callable[[Simulation], Run] = run,
    ) -> np.ndarray:
        loaded = config.load({"xquad.kind": "off", "policy.taste": False, **settings})
        return self.over_seeds(
            site, label, lambda seed: play(Simulation(site.world, loaded, site.scenario, seed))
        )


def default(store: Store, site: Site) -> Targets:
    """The default policy without xQuAD or taste, beside the best fixed list."""
    clicks, least = store.ours(site), _MUST_REACH.get(site.name)
    fixed = fixed_list(site.world, config.load(), site.scenario)["expected_clicks"]
    click.echo(f"  {site.name:26}{'best fixed list':52}{fixed:.4f}")
    targets = {"no seed over 10% under the mean": clicks.min() >= 0.9 * clicks.mean()}
    return targets | ({f"at least {least}": clicks.mean() >= least} if least else {})


def taste(store: Store, site: Site) -> Targets:
    """With the taste that users' own clicks give. `repeats` is the share of clicks made before."""
    named = {"xquad.kind": "smooth", "xquad.lambda": 0}  # which reranks nothing, and names users
    without, with_taste = (
        store.ours(site, f"taste {on}", named | {"policy.taste": on}, _counting_repeats)
        for on in (False, True)
    )
    change = (with_taste - without) / without.mean()
    told = f"{change.mean():+.1%} ± {change.std() / len(change) ** 0.5:.1%}"
    return {f"taste loses at most 2% ({told})": change.mean() >= -0.02}


def _counting_repeats(simulation: Simulation) -> Run:
    clicked, step = Counter(), simulation.step

    def counting() -> Round:
        shown = (played := step()).carousels
        rows, slots = shown.clicks.nonzero()
        items = simulation.in_world(shown.items[rows, slots]).tolist()
        clicked.update(zip(map(shown.user_ids.__getitem__, rows), items, strict=True))
        return played

    simulation.step = counting
    result = run(simulation)
    result.measures["repeats"] = 1 - len(clicked) / clicked.total()
    return result


def rules(store: Store, site: Site) -> Targets:
    """The observed prefix and attention as the feedback rule."""
    for rule in ("prefix", "attention"):
        label = "default" if rule == config.load().policy.feedback_rule else rule
        store.ours(site, label, {"policy.feedback": rule})
    return {}


def ablation(store: Store, site: Site) -> Targets:
    """Without each adjustment of exploration in turn."""
    whole = store.ours(site)
    for name, removed in WITHOUT.items():
        with removed():
            change = (store.ours(site, f"without {name}") - whole) / whole.mean()
        click.echo(f"{'':80}{change.mean():+.1%} ± {change.std() / len(change) ** 0.5:.1%}")
    return {}


def useless(store: Store, site: Site) -> Targets:
    """With a category and a number, drawn at random, for each user and each item."""
    kept = store.ours(with_useless_attributes(site)).mean() / store.ours(site).mean()
    return {f"useless attributes cost at most 3% ({kept - 1:+.1%})": kept >= 0.97}


def xquad(store: Store, site: Site) -> Targets:
    """With the default xQuAD."""
    diverse = store.ours(site, "xquad", {"xquad.kind": config.load().xquad.kind})
    kept = diverse.mean() / store.ours(site).mean()
    return {f"xQuAD keeps 96% of the clicks ({kept:.1%})": kept >= 0.96}


def corrections(store: Store, site: Site) -> Targets:
    """Late clicks, dropped or corrected."""
    punctual, targets = store.ours(site).mean(), {}
    for place, (name, lateness) in enumerate(late.CASES.items()):
        dropped, corrected = (
            store.ours(
                site, f"{name}: {way}", {}, partial(late.play, lateness=lateness, corrected=c)
            )
            for way, c in (("dropped", False), ("corrected", True))
        )
        gain = corrected.mean() - dropped.mean()
        if place:
            targets[f"{name}: no worse than dropping ({gain / dropped.mean():+.1%})"] = gain >= 0
        else:
            share = gain / (punctual - dropped.mean())
            targets[f"{name}: two thirds of the loss won back ({share:.0%})"] = share >= 2 / 3
    return targets


def vw(store: Store, site: Site) -> Targets:
    """Vowpal Wabbit, with the best of its settings for this world. It needs `vowpalwabbit`."""
    found = {}
    for setting in vowpal.SEARCH:
        play = partial(vowpal.play, site, setting)
        tried = store.measures(f"{site.name} vw {setting}", _SEARCH_SEED, play)
        found[setting] = tried["expected_clicks"]
        click.echo(f"    tried {setting}: {found[setting]:.4f}")
    best = max(found, key=found.get)
    store.over_seeds(site, f"vw {best}", partial(vowpal.play, site, best))
    return {}


EXPERIMENTS: dict[str, Callable[[Store, Site], Targets]] = {
    each.__name__: each
    for each in (default, taste, rules, ablation, useless, xquad, corrections, vw)
}

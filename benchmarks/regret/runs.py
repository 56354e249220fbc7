"""Simulations that are kept on disk as they finish, so that a benchmark can stop and resume."""

import json
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import click

from stream import config
from stream.files.writing import new_file
from stream.offline.simulation import Run, Scenario, Simulation, run
from stream.world import World

Play = Callable[[Simulation], Run]


@dataclass(frozen=True)
class Store:
    folder: Path | None
    seeds: int
    scenario: Scenario

    def runs(
        self,
        label: str,
        world: World,
        settings: Mapping[str, object],
        scenario: Scenario | None = None,
        play: Play = run,
    ) -> list[Run]:
        """One run for each seed. The label must tell apart worlds and ways of playing."""
        scenario = scenario or self.scenario
        name = "_".join(map(str, [label, *settings.values(), *asdict(scenario).values()]))
        loaded = config.load({"xquad.kind": "off", "policy.taste": False, **settings})
        runs = []
        for seed in range(self.seeds):
            path = self.folder / f"{name}_{seed}.json" if self.folder else None
            if path and path.exists():
                runs.append(Run(**json.loads(path.read_bytes())))
                continue
            started = time.process_time()
            result = play(Simulation(world, loaded, scenario, seed))
            result.measures["cpu_seconds"] = time.process_time() - started
            click.echo(f"{name}, seed {seed}: regret {sum(result.regret):,.0f}", err=True)
            if path:
                with new_file(path) as file:
                    file.write(json.dumps(asdict(result)).encode())
            runs.append(result)
        return runs

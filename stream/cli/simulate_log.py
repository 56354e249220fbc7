"""`carousel simulate --interactions`: try policies on a site's own orders or views."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rich.progress import Progress

from stream.cli.options import report, stderr
from stream.config import Settings
from stream.core.catalogue import Catalogue
from stream.files import checkpoints
from stream.files.dates import DateForm
from stream.files.interactions import read_interactions
from stream.files.items import read_items
from stream.files.paths import find_files
from stream.files.table import Reading
from stream.files.writing import check_outputs, printable
from stream.offline.simulation import report as results
from stream.offline.simulation.trial import Row, Trial
from stream.offline.simulation.visits import Contest, Visits


@dataclass(frozen=True)
class LogFiles:
    """The files of a log and its catalogue, and how to read them."""

    interactions: Sequence[Path]
    items: Sequence[Path]
    kind: str | None
    columns: dict[str, str]
    query: str | None
    encoding: str | None
    dates: DateForm | None

    def read(self, settings: Settings) -> tuple[Visits, Catalogue]:
        warn, catalogue = partial(stderr.print, soft_wrap=True), Catalogue((), ())
        if self.items:
            plain = Reading(encoding=self.encoding, warn=warn)
            table = read_items(self.items, None, plain, None, settings.taste.text)
            catalogue = table.catalogue()
            for note in table.notes:
                warn(note)
        reading = Reading(self.columns, self.encoding, self.query, warn)
        log = read_interactions(self.interactions, reading, kind=self.kind, dates=self.dates)
        visits = Visits(log)
        unknown = [item_id for item_id in visits.item_ids if item_id not in catalogue.numbers]
        if self.items and unknown:
            warn(
                f"{len(unknown):,} of the log's {len(visits.item_ids):,} items are not in --items, "
                f"such as {unknown[0]!r}. They are replayed with no attributes."
            )
        return visits, catalogue


def simulate_log(
    files: LogFiles,
    settings: Settings,
    names: Sequence[str],
    seeds: range,
    plot: Path | None,
    save_model: Path | None,
    **rules: Any,
) -> None:
    check_outputs([plot, save_model], find_files([*files.interactions, *files.items]))
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task("Reading", total=None)
        visits, catalogue = files.read(settings)
        contest = Contest(visits, size=settings.rank.size, visible=settings.join.visible, **rules)
        trial = Trial(contest, catalogue, settings, names, seeds)
        bar.update(task, total=trial.rounds)
        result = trial.run(lambda name: bar.update(task, advance=1, description=name))
        learner = trial.model()
    rows, summaries = trial.rows(learner), result["policies"] | result["baselines"]
    log = "{visits:,} visits of {users:,} users to {items:,} items".format(**result["log"])
    report(
        result | {"rows": [row._asdict() for row in rows]},
        f"A real log, simulated browsing: {log}.",
        results.clicks_table(summaries),
        *map(printable, _lines(rows)),
    )
    if plot:
        results.plot_clicks(summaries, plot)
    if save_model:
        checkpoints.save_model(save_model, learner, None, settings)


def _lines(rows: Sequence[Row]) -> Iterator[str]:
    for user_id, latest, row, because in rows:
        yield f"{user_id} last had: {'; '.join(latest)}"
        for slot, (title, reason) in enumerate(zip(row, because, strict=True), 1):
            why = "had before" if reason == title else f"after {reason}" if reason else "popular"
            yield f"  {slot}. {title} ({why})"

"""`carousel model`: inspect what has been learned."""

from contextlib import closing, suppress
from pathlib import Path

import click
import numpy as np
from msgspec import Struct, field
from rich.table import Table

from stream import config, events, policies
from stream.batch import Users
from stream.cli.options import brokers_option, json_option, report, with_settings
from stream.config import Settings, recorded
from stream.config.named import DEFAULT
from stream.core.model import Model
from stream.errors import BadMessage, CarouselError
from stream.files import checkpoints
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.services.updater.publisher import read_snapshots
from stream.wire.frame import NewerFormat
from stream.wire.snapshots import Snapshot

_MARKS: dict[str | None, str] = {"removed": "removed", "outside": "not in the catalogue"}


class _Attribute(Struct):
    """An attribute as the model has it."""

    name: str
    of: str
    number: bool = False
    values: list[str] = field(default_factory=list)
    capped: bool = False


class _Item(Struct):
    """One of the best items. A snapshot of format 1 does not tell its state."""

    item_id: str
    ctr: float
    tail: bool
    state: str | None


@click.group()
def model() -> None:
    """Inspect what has been learned."""


@model.command()
@click.argument("checkpoint", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--top", default=10, type=click.IntRange(0), show_default=True, help="Items to list.")
@click.option("--model", "name", default=DEFAULT, show_default=True, help="One of [models.NAME].")
@brokers_option
@json_option
@with_settings()
def show(settings: Settings, checkpoint: Path | None, top: int, name: str, as_json: bool) -> None:
    """Show the snapshot that rankers serve, or else a CHECKPOINT file, or a folder's newest."""
    snapshot = _saved(checkpoint, settings) if checkpoint else _published(settings)
    if snapshot is None:
        message = "Nothing has been learned yet: rankers serve the prior, which is version 0."
        report({"model_version": 0, "rows": 0, "clicks": 0}, as_json, message)
        return
    if (learned := snapshot.models.get(name)) is None:
        raise CarouselError(
            f"The model {name!r} is not declared, or not trained yet. Those that are served are "
            f"{', '.join(snapshot.models)}."
        )
    facts, attributes, best = _summary(snapshot, learned), _attributes(learned), _best(learned, top)
    views: list[Table | str] = [_summary_table(facts), ""]
    if attributes:
        views += [_attributes_table(attributes), ""]
    report(facts | {"attributes": attributes, "top": best}, as_json, *views, _best_table(best))


def _summary(snapshot: Snapshot, learned: Model) -> dict[str, object]:
    rows, clicks = learned.totals or (snapshot.rows, snapshot.clicks)
    facts: dict[str, object] = {
        "model_version": snapshot.version,
        "policy": learned.policy,
        "created": events.moment(round(snapshot.created)),
        "features": learned.user_columns.features,
        "items": len(learned.item_ids),
        "tail_items": int(learned.tail.sum()),
        "rows": rows,
        "clicks": clicks,
    }
    facts |= {"models": [*snapshot.models]} if snapshot.challengers else {}
    return facts | {f"{state}_items": count for state, count in learned.item_states().items()}


def _summary_table(facts: dict[str, object]) -> Table:
    table = Table(box=None, show_header=False)
    for fact, value in facts.items():
        text = ", ".join(value) if isinstance(value, list) else str(value)
        table.add_row(fact.replace("_", " "), text)
    return table


def _attributes_table(attributes: list[_Attribute]) -> Table:
    table = Table("attribute", "of", "columns", "", box=None)
    for each in attributes:
        parts = ["a number"] * each.number + each.values[:8] + ["…"] * (len(each.values) > 8)
        note = "; capped: it has more values" * each.capped
        count = str(each.number + len(each.values))
        table.add_row(each.name, each.of, count, (", ".join(parts) + note).lstrip("; "))
    return table


def _best_table(best: list[_Item]) -> Table:
    table = Table("best for the average user", "click chance", "class", "", box=None)
    for item in best:
        kind, mark = "tail" if item.tail else "head", _MARKS.get(item.state, "")
        table.add_row(item.item_id, f"{item.ctr:.4f}", kind, mark)
    return table


def _attributes(learned: Model) -> list[_Attribute]:
    found: dict[tuple[str, str], _Attribute] = {}
    for source, name, value in (*learned.user_columns.columns, *learned.item_columns):
        if source != "feature":
            attribute = found.setdefault((source, name), _Attribute(name, source))
            attribute.number |= value is None
            attribute.values += [] if value is None else [value]
    for source, name in learned.capped:
        found.setdefault((source, name), _Attribute(name, source)).capped = True
    return list(found.values())


def _best(learned: Model, count: int) -> list[_Item]:
    average_user = Users.unpack([None], [None], learned.width)
    chances = policies.scorer(learned.policy, learned.exported).expect(average_user)[0]
    best = []
    for n in np.argsort(-chances, kind="stable")[:count]:
        state = None
        if learned.active is not None and learned.listed is not None:
            state = "active" if learned.active[n] else "removed" if learned.listed[n] else "outside"
        best.append(_Item(learned.item_ids[n], float(chances[n]), bool(learned.tail[n]), state))
    return best


@model.command("list")
@click.argument("folder", required=False, type=click.Path(file_okay=False, path_type=Path))
@json_option
@with_settings()
def list_(settings: Settings, folder: Path | None, as_json: bool) -> None:
    """List the checkpoints in FOLDER, or in `update.directory`, that `--restore` can take."""
    store = checkpoints.CheckpointStore(folder or Path(settings.update.directory))
    if not store.folder.is_dir():
        raise CarouselError(f"There is no folder {store.folder}. Name it, or set update.directory.")
    protected, found = store.protected(), []
    table = Table("version", "created", "policy", "rows", "clicks", "", box=None)
    for version in store.versions():
        with suppress(FileNotFoundError):  # a running updater has just rotated it away
            facts = {"version": version, **_checkpoint_summary(store.path(version))}
            found.append(facts | {"protected": protected.get(version)})
            notes = facts.pop("problem"), version in protected and f"kept from {protected[version]}"
            cells = ("" if value is None else str(value) for value in facts.values())
            table.add_row(*cells, "; ".join(str(note) for note in notes if note))
    report({"checkpoints": found}, as_json, table if found else f"{store.folder} holds none.")


def _checkpoint_summary(path: Path) -> dict[str, object]:
    unknown = dict.fromkeys(("created", "policy", "rows", "clicks"))
    try:
        saved = checkpoints.read(path)
    except BadMessage:
        return unknown | {"problem": "damaged"}
    except NewerFormat:
        return unknown | {"problem": "of a later release"}
    rows, clicks = saved.totals
    return {
        "created": events.moment(round(saved.created)),
        "policy": saved.policy,
        "rows": rows,
        "clicks": clicks,
        "problem": "still relearning" if saved.progress.relearn_until else None,
    }


def _published(settings: Settings) -> Snapshot | None:
    broker = KafkaBroker(settings)
    (topic,) = topics.require(broker, settings.topics, ["snapshots"])
    with closing(broker.reader(settings.topics.group("command"))) as reader:
        found = read_snapshots(reader, topic)
    if found.too_new:
        raise found.too_new
    return found.newest


def _saved(path: Path, settings: Settings) -> Snapshot:
    """Return the snapshot of a checkpoint. Our settings stand in for any that it did not record."""
    saved = checkpoints.read_newest(path)
    made_with = config.load(recorded.record(settings) | recorded.known(saved.settings))
    learner = saved.learner(made_with.learner)
    found = {name: saved.challenger(name, made_with) for name in made_with.models}
    others = {name: own[0] for name, own in found.items() if own and not own[1].relearn_until}
    return Snapshot.of(learner, saved.version, saved.created, challengers=others)

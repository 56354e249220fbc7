"""`carousel model`: inspect what has been learned."""

from contextlib import closing
from pathlib import Path

import click
import numpy as np
from rich.table import Table

from stream import config, events, policies
from stream.batch import Users
from stream.cli.options import brokers_option, json_option, report, with_settings
from stream.config import Settings
from stream.errors import CarouselError
from stream.files import checkpoints
from stream.kafka import topics
from stream.kafka.broker import KafkaBroker
from stream.services.updater.publisher import read_snapshots
from stream.wire.snapshots import Snapshot


@click.group()
def model() -> None:
    """Inspect what has been learned."""


@model.command()
@click.argument("checkpoint", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--top", default=10, type=click.IntRange(0), show_default=True, help="Items to list.")
@brokers_option
@json_option
@with_settings()
def show(settings: Settings, checkpoint: Path | None, top: int, as_json: bool) -> None:
    """Show the snapshot that rankers serve, or else a CHECKPOINT file, or a folder's newest."""
    snapshot = _saved(checkpoint) if checkpoint else _published(settings)
    if snapshot is None:
        message = "Nothing has been learned yet: rankers serve the prior, which is version 0."
        report({"model_version": 0, "rows": 0, "clicks": 0}, as_json, message)
        return
    learned = snapshot.model
    facts = {
        "model_version": snapshot.version,
        "policy": learned.policy,
        "created": events.moment(round(snapshot.created)),
        "features": learned.width,
        "items": len(learned.item_ids),
        "tail_items": int(learned.tail.sum()),
        "rows": snapshot.rows,
        "clicks": snapshot.clicks,
    }
    average_user = Users.unpack([None], [None], learned.width)
    chances = policies.scorer(learned.policy, learned.exported).expect(average_user)[0]
    best = [
        {"item_id": learned.item_ids[n], "ctr": float(chances[n]), "tail": bool(learned.tail[n])}
        for n in np.argsort(-chances, kind="stable")[:top]
    ]
    summary = Table(box=None, show_header=False)
    for name, value in facts.items():
        summary.add_row(name.replace("_", " "), str(value))
    table = Table("best for the average user", "click chance", "class", box=None)
    for item in best:
        table.add_row(
            str(item["item_id"]), f"{item['ctr']:.4f}", "tail" if item["tail"] else "head"
        )
    report(facts | {"top": best}, as_json, summary, "", table)


def _published(settings: Settings) -> Snapshot | None:
    broker = KafkaBroker(settings)
    (topic,) = topics.require(broker, settings.topics, ["snapshots"])
    with closing(broker.reader(settings.topics.group("command"))) as reader:
        return read_snapshots(reader, topic).newest


def _saved(path: Path) -> Snapshot:
    saved = checkpoints.CheckpointStore(path).latest() if path.is_dir() else checkpoints.read(path)
    if saved is None:
        raise CarouselError(f"{path} holds no whole checkpoint.")
    learner = saved.learner(config.load({"policy.name": saved.policy}).learner)
    return Snapshot.of(learner, saved.version, saved.created)

"""Chooses the model and the offsets with which the updater starts."""

from dataclasses import dataclass, replace
from pathlib import Path

from stream.errors import CarouselError
from stream.files import checkpoints
from stream.files.checkpoints import CheckpointStore
from stream.kafka.transport import OffsetsLost, Partition, Reader, Topic, partitions_of
from stream.services.resync import changed, go_on_or_stop
from stream.wire.checkpoint import Checkpoint, Progress


@dataclass(frozen=True)
class Start:
    """What the operator has asked for, this once."""

    fresh: bool = False
    restore: str | None = None  # a kept version's number, or a file
    resync: bool = False


def choose_checkpoint(store: CheckpointStore, start: Start, published: int) -> Checkpoint | None:
    """None stands for an empty model that learns from the oldest observation kept."""
    if start.fresh:
        return None
    current = store.latest()
    if start.restore is not None:
        older = checkpoints.read(_find(store, start.restore))
        if current is None:
            return older
        return replace(older, profiles=current.profiles, progress=current.progress)
    if current is None and (published or store.versions()):
        raise CarouselError(
            f"{store.folder} holds no whole checkpoint, but a model has been learned before, and "
            "starting empty would replace it. Mount the folder or set update.directory; or start "
            "once with --restore FILE, or with --fresh to learn anew from the kept events."
        )
    return current


def align(progress: Progress, name: str, topic: Topic, reader: Reader, resync: bool) -> None:
    """Fit saved offsets to the observations topic as it is now, or stop with the reason."""
    partitions = partitions_of({name: topic})
    beginnings, ends = reader.beginnings(partitions), reader.ends(partitions)
    saved = progress.offsets
    if saved and (before := Topic(progress.topic_id, len(saved))) != topic:
        go_on_or_stop(changed(name, before, topic), resync)
        saved = saved if before.id == topic.id else []
    progress.topic_id, progress.offsets = topic.id, [beginnings[p] for p in partitions]
    for number, offset in enumerate(saved[: topic.partitions]):
        partition = Partition(name, number)
        if beginnings[partition] <= offset <= ends[partition]:
            progress.offsets[number] = offset
        else:
            go_on_or_stop(OffsetsLost(partition), resync)


def _find(store: CheckpointStore, wanted: str) -> Path:
    path = store.path(int(wanted)) if wanted.isdecimal() else Path(wanted)
    if not path.is_file():
        kept = ", ".join(map(str, store.versions())) or "none"
        raise CarouselError(f"There is no checkpoint {path}. The versions kept are: {kept}.")
    return path

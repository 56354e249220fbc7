"""Checkpoints as files: written whole or not at all, by one updater, with older ones kept."""

import logging
import time
from pathlib import Path

from filelock import FileLock, Timeout

from stream.core.learn import Learner
from stream.errors import BadMessage, CarouselError
from stream.files.writing import new_file
from stream.wire.checkpoint import Checkpoint, Progress, decode, encode
from stream.wire.frame import NewerFormat

log = logging.getLogger(__name__)

_PERIODS_S = (3600, 86400)  # beside the newest checkpoints, the first of recent hours and days stay


def read(path: Path) -> Checkpoint:
    try:
        return decode(path.read_bytes())
    except BadMessage as error:
        raise BadMessage(error.reason, f"{path} is {error}.") from None
    except NewerFormat as error:
        raise NewerFormat(f"{path}: {error}") from None


def write(path: Path, checkpoint: Checkpoint) -> None:
    try:
        with new_file(path, compress=False) as file:
            file.write(encode(checkpoint))
    except CarouselError as error:
        raise CarouselError(
            f"{error} Nothing is lost: make room or mend the folder, and start again."
        ) from None


def save_model(path: Path, learner: Learner, span: tuple[float, float]) -> None:
    """Write a model learned from the logs of a span of time, for `carousel updater --restore`."""
    now = time.time()
    write(path, Checkpoint.of(learner, 0, now, Progress(logged=(span[0], min(span[1], now)))))


class CheckpointStore:
    """A folder of numbered checkpoints."""

    def __init__(self, folder: Path, keep: int = 2) -> None:
        self.folder = folder
        self._keep = keep
        self._lock = FileLock(folder / ".lock", timeout=0)

    def lock(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except Timeout:
            raise CarouselError(
                f"Another updater is using {self.folder}. Only one may run: stop the other first."
            ) from None
        for partial in self.folder.glob(".*.partial"):
            partial.unlink()

    def unlock(self) -> None:
        self._lock.release()

    def path(self, version: int) -> Path:
        return self.folder / f"{version:012d}.checkpoint"

    def versions(self) -> list[int]:
        """Newest first."""
        names = (path.stem for path in self.folder.glob("*.checkpoint"))
        versions = (int(name) for name in names if name.isdecimal() and len(name) == 12)
        return sorted(versions, reverse=True)

    def latest(self) -> Checkpoint | None:
        """The newest that is whole."""
        for version in self.versions():
            try:
                return read(self.path(version))
            except BadMessage as error:
                log.warning("%s Falling back to the one before.", error)
        return None

    def save(self, checkpoint: Checkpoint) -> None:
        write(self.path(checkpoint.version), checkpoint)
        versions = self.versions()
        kept = set(versions[: self._keep])
        for period in _PERIODS_S:
            firsts = {self.path(v).stat().st_mtime // period: v for v in versions}
            kept.update(list(firsts.values())[: self._keep])
        for version in set(versions) - kept:
            self.path(version).unlink()

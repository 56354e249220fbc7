"""Opens the file that `users.file` names, as a source of features and attributes."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from stream.config import Settings
from stream.core.features import LookUp
from stream.errors import CarouselError

if TYPE_CHECKING:
    from stream.files.users import UserTable

log = logging.getLogger(__name__)


def users_table(
    settings: Settings, paths: Sequence[Path] = (), encoding: str | None = None
) -> "UserTable | None":
    """Return `paths`, or that file, with those of `users.attributes` that it has; or None."""
    if not (paths or settings.users.file):
        return None
    from stream.files.table import Reading  # which loads a database engine
    from stream.files.users import read_users

    reading = Reading(encoding=encoding)
    table = read_users(paths or settings.users.file, settings.users.attributes, reading)
    width, wanted = table.users.features.shape[1], settings.policy.features
    if width and wanted and width != wanted:
        raise CarouselError(f"{table.path} has {width} features, but policy.features is {wanted}.")
    return table


def users_file(settings: Settings) -> LookUp | None:
    """Return the look-up of a user in that file, or None if no file is set."""
    if (table := users_table(settings)) is None:
        if settings.users.attributes:
            raise CarouselError("users.attributes names columns of users.file, which is not set.")
        return None
    if table.lacking:
        names = ", ".join(table.lacking)
        raise CarouselError(f"{settings.users.file} has no column {names} to take as an attribute.")
    for note in table.notes:
        log.warning("%s", note)
    return table.find

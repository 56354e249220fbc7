"""Opens the file that `users.file` names, as a source of features and attributes."""

import logging
from typing import TYPE_CHECKING

from stream.config import Settings
from stream.core.features import LookUp
from stream.errors import CarouselError

if TYPE_CHECKING:
    from stream.files.users import UserTable

log = logging.getLogger(__name__)


def users_table(settings: Settings) -> "UserTable | None":
    """Return that file with those of `users.attributes` that it has, or None if no file is set."""
    if not (path := settings.users.file):
        return None
    from stream.files.users import read_users  # which loads a database engine

    table = read_users(path, settings.users.attributes)
    width, wanted = table.users.features.shape[1], settings.policy.features
    if width and wanted and width != wanted:
        raise CarouselError(f"{path} has {width} features, but policy.features is {wanted}.")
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

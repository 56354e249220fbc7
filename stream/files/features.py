"""Opens the file that `users.file` names, as a source of features."""

from stream.config import Settings
from stream.core.features import LookUp
from stream.errors import CarouselError


def users_file(settings: Settings) -> LookUp | None:
    """Return the look-up of a user in that file, or None if no file is set."""
    if not (path := settings.users.file):
        return None
    from stream.files.users import read_users  # which loads a database engine

    table = read_users(path)
    width, wanted = table.users.features.shape[1], settings.policy.features
    if width and wanted and width != wanted:
        raise CarouselError(f"{path} has {width} features, but policy.features is {wanted}.")
    return table.find

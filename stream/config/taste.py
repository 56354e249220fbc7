"""Settings of users' histories, and of what is read of items for taste."""

from typing import Annotated

from stream.config.section import Duration, Section


class TasteSettings(Section, frozen=True):
    """The `taste.*` settings. `policy.taste` says whether a model uses it."""

    histories: Annotated[bool, "Keep a history of each user's interactions and clicks."] = True
    keep: Annotated[Duration, "Event time for which an entry stays in a history."] = 400 * 86400
    text: Annotated[tuple[str, ...], "The attributes of items that are read as words."] = (
        "title",
        "description",
    )
    directory: Annotated[
        str, "The folder of a ranker's copy of the histories. Without one, it is temporary."
    ] = ""

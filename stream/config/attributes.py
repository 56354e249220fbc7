"""Settings of the attributes of users and items, and of items that leave."""

from typing import Annotated

from msgspec import Meta

from stream import limits
from stream.config.section import Count, Duration, Section


class AttributeSettings(Section, frozen=True):
    """The `attributes.*` settings: how many columns attributes may take in the model."""

    user_columns: Annotated[
        int, Meta(ge=0, le=limits.COLUMNS), "Columns for users' attributes and context."
    ] = 128
    item_columns: Annotated[
        int, Meta(ge=0, le=limits.COLUMNS), "Columns for items' attributes."
    ] = 256
    user_values: Annotated[Count, "Values of one attribute of users that get a column."] = 32
    item_values: Annotated[Count, "Values of one attribute of items that get a column."] = 64


class ItemSettings(Section, frozen=True):
    """The `items.*` settings: what the model keeps of items that are not active."""

    retire_after: Annotated[
        Duration, "Event time after which an item that is not active or shown is forgotten."
    ] = 3 * 86400
    inactive: Annotated[
        int,
        Meta(ge=0, le=limits.ITEMS),
        "Removed items and unknown ids that the model keeps beside a catalogue.",
    ] = 20_000

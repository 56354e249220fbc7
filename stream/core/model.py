"""What the learner hands to the ranking; a snapshot is one of these as bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stream.batch import Arrays, Bools, Floats
from stream.core.columns import Column, Source, UserColumns


@dataclass(frozen=True)
class Model:
    """All that ranking needs of what has been learned, and what `model show` tells of it."""

    policy: str
    width: int  # columns of a user; 0 until some features or attributes have been seen
    item_ids: Sequence[str]
    tail: Bools  # (items,): in the long tail
    trial: Floats  # (items,): the chance that a carousel gives this new item a visible slot
    exported: Arrays  # from `Policy.export`
    # A snapshot of format 1 has none of the rest.
    columns: UserColumns | None = None
    item_columns: Sequence[Column] = ()
    capped: Sequence[tuple[Source, str]] = ()  # attributes with values that got no column
    active: Bools | None = None  # (items,): in the catalogue when the model was made
    listed: Bools | None = None  # (items,): in the catalogue then or earlier
    attention: Floats | None = None  # (slots,): how much each is looked at, relative to the first
    attention_by_surface: Mapping[str, Floats] = field(default_factory=dict)
    click_values: Floats | None = None  # (items,): value per click, relative to the usual one
    totals: tuple[int, int] | None = None  # the rows and the clicks that were learned
    refusal: str | None = None  # why the last batch was not
    taste: bool = True  # `policy.taste`
    # By surface, or "" for none: α and β of `learn/blends.py`. Empty if the policy takes no taste.
    blends: Mapping[str, Floats] = field(default_factory=dict)

    def attention_on(self, surface: str | None) -> Floats | None:
        return self.attention if surface is None else self.attention_by_surface.get(surface)

    def blend_on(self, surface: str | None) -> Floats | None:
        return self.blends.get(surface or "", self.blends.get(""))

    def item_states(self) -> dict[str, int]:
        """Count the items that are active, that were removed, and that were never listed."""
        if self.active is None or self.listed is None:
            return {}
        active, listed = int(self.active.sum()), int(self.listed.sum())
        return {"active": active, "removed": listed - active, "outside": len(self.listed) - listed}

    @cached_property
    def user_columns(self) -> UserColumns:
        return UserColumns.of_features(self.width) if self.columns is None else self.columns

"""The default model and those of [models.NAME], which share items, carousels and taste."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from stream.config import Settings
from stream.config.named import DEFAULT
from stream.core.learn.learner import TRAINED_CLICKS, Learner
from stream.core.model import Model
from stream.errors import BadMessage
from stream.events import Attributes


class Models(dict[str, Learner]):
    """Each model's learner, by name. One that is not `saved` starts with the default's items."""

    def __init__(
        self, settings: Settings, seed: int | None = None, saved: Mapping[str, Learner] = {}
    ) -> None:
        for name in (DEFAULT, *settings.models):
            self[name] = saved.get(name) or Learner(settings.learner_of(name), seed)
        self.default, items = self[DEFAULT], self[DEFAULT].items
        self.tastes = self.default.tastes
        for learner in self.values():
            learner.tastes = self.tastes
        for name in self.keys() - saved.keys():
            with suppress(BadMessage):
                for item_id in filter(items.active.__contains__, items.ids):
                    self[name].items.set_active(item_id, True, items.attributes.get(item_id))

    def set_active(
        self,
        item_id: str,
        active: bool,
        attributes: Attributes | None = None,
        embedding: bytes | None = None,
    ) -> None:
        """Add or remove an item. Only the default model refuses one that it has no room for."""
        self.default.items.set_active(item_id, active, attributes, embedding)
        for name in self.keys() - {DEFAULT}:
            with suppress(BadMessage):
                self[name].items.set_active(item_id, active, attributes)

    def served(self, behind: Collection[str] = ()) -> dict[str, Model]:
        """Return the models that have learned enough clicks, or as many as the default."""
        enough = min(TRAINED_CLICKS, self.default.items.totals[1])
        return {
            name: learner.model()
            for name, learner in self.items()
            if learner.items.totals[1] >= enough and name not in behind
        }

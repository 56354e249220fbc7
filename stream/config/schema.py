"""All the settings, by section."""

from stream.config.attributes import AttributeSettings, ItemSettings
from stream.config.http import HttpSettings
from stream.config.learning import PolicySettings
from stream.config.ranking import RankSettings, XquadSettings
from stream.config.section import Section
from stream.config.services import (
    JoinSettings,
    ServiceSettings,
    TopicSettings,
    UpdateSettings,
    UserSettings,
)


class KafkaProperties(dict[str, str]):
    """What passes through to librdkafka. Any value may be a secret, so none is ever shown."""

    def __repr__(self) -> str:
        return f"KafkaProperties({sorted(self)})"


class LearnerSettings(Section, frozen=True):
    """The settings that learning reads. Of `xquad`, those that define the head and profiles."""

    policy: PolicySettings
    xquad: XquadSettings
    attributes: AttributeSettings = AttributeSettings()
    items: ItemSettings = ItemSettings()


class RankerSettings(Section, frozen=True):
    """The settings that ranking reads. `policy` matters only until there is a model."""

    rank: RankSettings
    xquad: XquadSettings
    policy: PolicySettings
    visible: int


class Settings(Section, frozen=True):
    """All the settings of a command or a service."""

    kafka: KafkaProperties
    topics: TopicSettings = TopicSettings()
    join: JoinSettings = JoinSettings()
    update: UpdateSettings = UpdateSettings()
    policy: PolicySettings = PolicySettings()
    attributes: AttributeSettings = AttributeSettings()
    items: ItemSettings = ItemSettings()
    rank: RankSettings = RankSettings()
    xquad: XquadSettings = XquadSettings()
    users: UserSettings = UserSettings()
    http: HttpSettings = HttpSettings()
    service: ServiceSettings = ServiceSettings()

    @property
    def learner(self) -> LearnerSettings:
        return LearnerSettings(
            policy=self.policy, xquad=self.xquad, attributes=self.attributes, items=self.items
        )

    @property
    def ranker(self) -> RankerSettings:
        return RankerSettings(
            rank=self.rank, xquad=self.xquad, policy=self.policy, visible=self.join.visible
        )

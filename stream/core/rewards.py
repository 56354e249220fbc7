"""What events are worth, by the `rewards.*` settings."""

from collections.abc import Mapping

from stream.config.named import RewardSettings
from stream.core.observation import Observation, Outcome
from stream.rules import CLICK

Rewards = Mapping[str, RewardSettings]


def click_weight(rewards: Rewards) -> float:
    return rewards[CLICK].weight if CLICK in rewards else 1


def outcome_worth(outcome: Outcome, rewards: Rewards) -> float:
    """Return its kind's weight, times its value if the kind uses one and the event gave one.

    It is a loss if either is negative, or both: shops give a refund's value with either sign.
    """
    if (reward := rewards.get(outcome.kind)) is None:
        return 0
    value = outcome.value if reward.use_value and outcome.value is not None else 1
    return reward.weight * (abs(value) if reward.weight < 0 else value)


def worth(seen: Observation, rewards: Rewards) -> float:
    """Return a carousel's value: that of its clicked slots, and of its other events."""
    others = sum(outcome_worth(outcome, rewards) for outcome in seen.outcomes)
    return click_weight(rewards) * len(seen.clicked) + others

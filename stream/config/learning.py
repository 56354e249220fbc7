"""Settings of the policy and of what it learns from."""

from typing import Annotated, Literal

from msgspec import Meta

from stream import limits
from stream.config.section import DurationOrZero, Section, Share

FeedbackRule = Literal["auto", "prefix", "first-click", "all", "examination", "attention"]

_ATTENTIVE = ("logistic-ts", "logistic-ucb", "lin-ts", "lin-ucb")


class PolicySettings(Section, frozen=True):
    """The `policy.*` settings: the bandit, and how it learns."""

    name: Annotated[str, "The bandit policy."] = "logistic-ts"
    feedback: Annotated[
        FeedbackRule, "Which slots count as seen. `auto` is `attention` or `prefix`, by policy."
    ] = "auto"
    features: Annotated[
        int,
        Meta(ge=0, le=limits.FEATURES),
        "The length of a user's features. 0 follows what is sent.",
    ] = 0
    half_life: Annotated[DurationOrZero, "Event time in which evidence halves. 0 is never."] = 0
    exploration: Annotated[
        float, Meta(ge=0, le=100), "s: scales the spread of a `logistic-*` or `lin-*` score."
    ] = 0.5
    debias: Annotated[bool, "Correct the bias of slots that count only if a click follows."] = True
    covariance: Annotated[
        Literal["diagonal", "full"], "How much of each item's covariance a snapshot carries."
    ] = "diagonal"
    prior_variance: Annotated[
        float, Meta(ge=1e-9, le=1e9), "λ in the prior N(0, λI) of `logistic-ts-fixed`."
    ] = 1
    clusters: Annotated[
        int, Meta(ge=1, le=limits.SEGMENTS), "Clusters of users in `cluster-ts`."
    ] = 10
    trial_share: Annotated[Share, "Share of carousels that try out a new item."] = 0.05
    trial_rows: Annotated[
        int, Meta(ge=0), "Times that a new item is seen before its trial ends."
    ] = 1_000
    taste: Annotated[bool, "Rank by taste, and by each surface's source."] = True

    @property
    def feedback_rule(self) -> FeedbackRule:
        """The rule in force: `auto` resolved by the policy's name."""
        if self.feedback != "auto":
            return self.feedback
        return "attention" if self.name in _ATTENTIVE else "prefix"

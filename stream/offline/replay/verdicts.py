"""A replay's result in sentences, for the person who decides."""

from math import floor, log10

from stream.offline.replay.arms import FEW_USERS
from stream.offline.replay.intervals import CHANGE
from stream.offline.replay.results import Interval, Result, Surface, Variant

_MORE_OF_THE_SAME = " More of the same traffic may not help."


def of_test(surface: Surface) -> list[str]:
    """Say how each variant stands against the baseline."""
    if not (baseline := surface.baseline):
        return []
    base = surface.variants[baseline]
    caution = " Mind the warning." if surface.split and not surface.split.ok else ""
    return [
        _of_variant(name, variant, baseline, base) + caution
        for name, variant in surface.variants.items()
        if name != baseline
    ]


def of_policies(result: Result) -> list[str]:
    """Say how each policy stands against the log's own rate, by the doubly robust interval."""
    found = []
    for name, policy in result.policies.items():
        if (logged := policy.logged) and (estimate := policy.estimates.get("dr")):
            more, fewer = estimate.low > logged.high, estimate.high < logged.low
            side = f"{'more' if more else 'fewer'} clicks than the logged policy"
            if not (more or fewer):
                forecast = _forecast(policy.traffic_needed) or _MORE_OF_THE_SAME
                found.append(f"This log cannot tell {name} from the logged policy.{forecast}")
            elif policy.reliable:
                found.append(f"{name} would have earned {side}.")
            else:
                found.append(f"{name} seems to earn {side}, but mind the warning.")
    return found


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _of_variant(name: str, variant: Variant, baseline: str, base: Variant) -> str:
    clicked = _change(variant.clicked_difference, variant.clicked_uplift, "fewer")
    value = _change(variant.value_difference, variant.value_uplift, "less")
    fewest = min(variant.users, base.users)
    few = f" One arm has only {counted(fewest, 'user')}." if fewest < FEW_USERS else ""
    if clicked and value:
        return f"{name} had {clicked} carousels clicked than {baseline}, and {value} value.{few}"
    if clicked:
        unclear = " The difference in value is not clear." if variant.value else ""
        return f"{name} had {clicked} carousels clicked than {baseline}.{unclear}{few}"
    if value:
        return (
            f"{name} had {value} value than {baseline}. The difference in carousels "
            f"clicked is not clear.{few}"
        )
    if few:
        return f"Too early to tell {name} from {baseline}.{few}"
    return f"No clear difference between {name} and {baseline}.{_forecast(variant.traffic_needed)}"


def _change(gap: Interval | None, uplift: Interval | None, less: str) -> str | None:
    if not gap or gap.low <= 0 <= gap.high:
        return None
    side = "more" if gap.value > 0 else less
    return f"{abs(uplift.value):,.1%} {side}" if uplift else side


def _forecast(times: float | None) -> str:
    if times is None:
        return ""
    if times <= 1:
        return f" A change of {CHANGE:.0%} in clicks would probably have shown."
    rounded = round(times, 1 - floor(log10(times)))
    return f" A change of {CHANGE:.0%} in clicks needs about {rounded:,.10g} times this traffic."

"""A replay's result as tables of text, which the terminal and the report both show."""

from dataclasses import dataclass

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stream.files.writing import printable
from stream.offline.replay.results import Interval, Result

ESTIMATORS = {"ips": "IPS", "snips": "SNIPS", "dr": "Doubly robust"}
LOGGED = "the log itself"

_SLOTS = 24  # the most that are listed


@dataclass(frozen=True, slots=True)
class Grid:
    """A titled table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # columns of words, before those of figures


def grids(result: Result) -> dict[str, Grid]:
    """Those that have any rows."""
    made = {
        "counts": _counts(result),
        "slots": _slots(result),
        "items": _items(result),
        "rejects": _rejects(result),
        "variants": _variants(result),
        "exposure": _exposure(result),
        "fit": _fit(result),
        "estimates": _estimates(result),
    }
    return {name: grid for name, grid in made.items() if grid.rows}


def verdicts(result: Result) -> list[str]:
    """How each policy stands against the log's own rate, by the doubly robust interval."""
    found = []
    for name, policy in result.policies.items():
        if result.ctr and (estimate := policy.estimates.get("dr")):
            more, fewer = estimate.low > result.ctr.high, estimate.high < result.ctr.low
            side = f"{'more' if more else 'fewer'} clicks than the logged policy"
            if not (more or fewer):
                found.append(f"This log cannot tell {name} from the logged policy.")
            elif policy.reliable:
                found.append(f"{name} would have earned {side}.")
            else:
                found.append(f"{name} seems to earn {side}, but mind the warning.")
    return found


def for_terminal(result: Result) -> list[RenderableType]:
    views: list[RenderableType] = []
    for name, grid in grids(result).items():
        if name == "rejects":  # a place must stay in one piece, to be searched for
            views.append(Text(grid.title, "bold"))
            for reason, count, place, detail in grid.rows:
                views += [f"  {reason}: {count}"] if reason else []
                views.append(printable(f"    {place}: {detail}"))
            views.append("")
        elif name != "items":
            table = Table(box=box.SIMPLE_HEAD, show_header=any(grid.header), show_edge=False)
            for at, heading in enumerate(grid.header):
                justify = "left" if at < grid.labels else "right"
                table.add_column(heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
            for row in grid.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            views += [Text(grid.title, "bold"), table, ""]
    return [*views, *verdicts(result), *(printable(f"Warning: {w}") for w in result.warnings)]


def _counts(result: Result) -> Grid:
    rows = [
        ["Impressions", f"{result.impressions:,}"],
        ["  with features", f"{result.with_features:,}"],
        ["  with propensities", f"{result.with_propensities:,}"],
        ["Clicks", f"{result.clicks:,}"],
        ["Observed rows", f"{result.rows:,}"],
        ["Items", f"{result.items:,}"],
        ["Repeated impressions, counted once", f"{result.repeated_impressions:,}"],
        ["Rejected", f"{sum(result.rejected.values()):,}"],
    ]
    if result.start and result.end:
        rows += [["From", result.start], ["To", result.end]]
    if result.ctr:
        rows.append(["Clicks per visible slot", _with_interval(result.ctr)])
    return Grid("The log", ["", ""], rows)


def _slots(result: Result) -> Grid:
    rows = [
        [
            str(slot.position),
            f"{slot.shown:,}",
            f"{slot.rows:,}",
            f"{slot.clicks:,}",
            f"{slot.ctr:.2%}",
        ]
        for slot in result.slots[:_SLOTS]
    ]
    title = "CTR by slot" + (f", the first {_SLOTS}" if len(result.slots) > _SLOTS else "")
    return Grid(title, ["Slot", "Filled", "Observed rows", "Clicks", "CTR"], rows)


def _items(result: Result) -> Grid:
    rows = [[item.item_id, f"{item.shown:,}", f"{item.clicks:,}"] for item in result.most_clicked]
    return Grid("The most clicked items", ["Item", "In lists", "Clicks"], rows)


def _rejects(result: Result) -> Grid:
    rows = [
        [*(("", "") if at else (reason, f"{count:,}")), example.place, example.detail]
        for reason, count in result.rejected.items()
        for at, example in enumerate(result.examples[reason])
    ]
    return Grid("Rejected, with the first examples", ["Reason", "Count", "Where", "Why"], rows, 4)


def _variants(result: Result) -> Grid:
    rows = []
    for name, variant in result.variants.items():
        otherwise = "baseline" if name == result.baseline else "too few clicks"
        for first, measure, rate, uplift in (
            (name, "CTR", variant.ctr, variant.uplift),
            (
                f"  {variant.impressions:,} lists",
                "Any click",
                variant.clicked,
                variant.clicked_uplift,
            ),
        ):
            change = _with_interval(uplift, "+.1%") if uplift else otherwise
            rows.append([first, measure, _with_interval(rate, ".2%"), change])
    header = ["Variant", "Measure", "Rate", "Uplift"]
    return Grid("Variants, with 95% intervals", header, rows, 2)


def _exposure(result: Result) -> Grid:
    lists = {LOGGED: result.exposure} | {n: p.exposure for n, p in result.policies.items()}
    rows = [
        [
            name,
            f"{m['arp']:,.1f}",
            f"{m['aplt']:.1%}",
            f"{m['aclt']:.2f}",
            f"{m['tail_coverage']:.1%}",
        ]
        for name, m in lists.items()
        if result.impressions
    ]
    header = ["Policy", "ARP", "APLT", "ACLT, per list", "ACLT, coverage"]
    return Grid("Head and tail exposure", header, rows)


def _fit(result: Result) -> Grid:
    rows = []
    for name, policy in result.policies.items():
        if policy.model_based and result.ctr:
            slots = sum(each.slots for each in policy.calibration)
            predicted = sum(each.slots * each.predicted for each in policy.calibration) / slots
            figures = (
                f"{policy.log_loss:.4f}",
                f"{predicted:.3%}",
                f"{policy.model_based.value:.3%}",
            )
            rows.append([name, *figures])
    if rows and result.ctr:
        rows.append(
            ["a constant", f"{result.constant_log_loss:.4f}", f"{result.ctr.value:.3%}", ""]
        )
    header = ["Policy", "Log-loss", "Predicted for the log", "Model-based (biased)"]
    return Grid("Predictions of the visible slots", header, rows)


def _estimates(result: Result) -> Grid:
    rows = [
        ["" if at else name, ESTIMATORS[kind], *_figures(estimate), f"{estimate.ess:,.0f}"]
        for name, policy in result.policies.items()
        for at, (kind, estimate) in enumerate(policy.estimates.items())
    ]
    if rows and result.ctr:
        rows.append([LOGGED, "", *_figures(result.ctr), ""])
    header = ["Policy", "Estimator", "Estimate", "95% interval", "Effective size"]
    return Grid("Estimated clicks per visible slot", header, rows, 2)


def _figures(interval: Interval, form: str = ".3%") -> tuple[str, str]:
    value, low, high = (f"{x:{form}}" for x in (interval.value, interval.low, interval.high))
    return value, f"{low[:-1]}{' to ' if '+' in form else '–'}{high}"


def _with_interval(interval: Interval, form: str = ".3%") -> str:
    return "{} ({})".format(*_figures(interval, form))

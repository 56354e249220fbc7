"""A replay's result as tables of text, which the terminal and the report both show."""

from dataclasses import dataclass
from itertools import zip_longest
from math import floor, log10

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from stream.files.writing import printable
from stream.offline.replay import verdicts
from stream.offline.replay.results import Interval, Result, Surface, Variant

ESTIMATORS = {"ips": "IPS", "snips": "SNIPS", "dr": "Doubly robust"}
LOGGED = "the log itself"

NO_SURFACE = "no surface"
MOST_SLOTS = 24  # that are listed and drawn

_AMOUNT = "amount"  # in place of a format: three significant digits


@dataclass(frozen=True, slots=True)
class Grid:
    """A titled table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # columns of words, before those of figures


def grids(result: Result) -> dict[str, Grid]:
    """Return the tables that have any rows."""
    made = {
        "counts": _counts(result),
        "slots": _slots(result),
        "items": _items(result),
        "rejects": _rejects(result),
        "surfaces": _surfaces(result),
        "exposure": _exposure(result),
        "fit": _fit(result),
        "estimates": _estimates(result),
    }
    return {name: grid for name, grid in made.items() if grid.rows}


def ab_tests(result: Result) -> list[tuple[Surface, Grid]]:
    """Return the surfaces that have variants, each with its table."""
    return [
        (surface, _variants(name or (NO_SURFACE if len(result.surfaces) > 1 else ""), surface))
        for name, surface in result.surfaces.items()
        if surface.variants
    ]


def split_note(surface: Surface) -> str:
    """Say how the check of the split went, unless a warning does."""
    if surface.split:
        return "The users were split as planned." if surface.split.ok else ""
    if len(surface.variants) < 2:
        return ""
    return "The split was not checked: give the planned shares with --split, or the settings."


def for_terminal(result: Result) -> list[RenderableType]:
    """Lay out the details first and the decision last, where a terminal leaves it in view."""
    views: list[RenderableType] = []
    for name, grid in grids(result).items():
        if name == "rejects":  # a place must stay in one piece, to be searched for
            views.append(Text(grid.title, "bold"))
            for reason, count, place, detail in grid.rows:
                views += [f"  {reason}: {count}"] if reason else []
                views.append(printable(f"    {place}: {detail}"))
            views.append("")
        elif name != "items":
            views += [*_as_table(grid), ""]
    views += verdicts.of_policies(result)
    for surface, grid in ab_tests(result):
        sentences = filter(None, [split_note(surface), *verdicts.of_test(surface)])
        views += ["", *_as_table(grid), *map(printable, sentences)]
    return [*views, *(printable(f"Warning: {warning}") for warning in result.warnings)]


def _as_table(grid: Grid) -> list[RenderableType]:
    table = Table(box=box.SIMPLE_HEAD, show_header=any(grid.header), show_edge=False)
    for at, heading in enumerate(grid.header):
        justify = "left" if at < grid.labels else "right"
        table.add_column(heading, justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in grid.rows:
        cells = [*map(printable, row)]
        if len(row) > 2:  # or 80 columns would break an interval in its middle
            cells[grid.labels :] = (cell.replace(" (", "\n(") for cell in cells[grid.labels :])
        table.add_row(*map(Text, cells))
    return [Text(printable(grid.title), "bold"), table]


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
    if result.interactions or result.merges:
        rows += [["Interactions", f"{result.interactions:,}"], ["Merges", f"{result.merges:,}"]]
    if result.start and result.end:
        rows += [["From", result.start], ["To", result.end]]
    rows += [[label, _with_interval(rate, form)] for label, rate, form in _rates(result) if rate]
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
        for slot in result.slots[:MOST_SLOTS]
    ]
    title = "Clicks by slot" + (
        f", the first {MOST_SLOTS}" if len(result.slots) > MOST_SLOTS else ""
    )
    return Grid(title, ["Slot", "Filled", "Observed rows", "Clicks", "Per filled slot"], rows)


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


def _rates(of: Result | Surface | Variant) -> list[tuple[str, Interval | None, str]]:
    return [
        ("Carousels clicked", of.clicked, ".2%"),
        ("Value per carousel", of.value, _AMOUNT),
        ("Clicks per visible slot", of.ctr, ".2%"),
    ]


def _surfaces(result: Result) -> Grid:
    rows = [
        [
            name or NO_SURFACE,
            f"{surface.impressions:,}",
            *(_with_interval(rate, form) for _, rate, form in _rates(surface) if rate),
        ]
        for name, surface in result.surfaces.items()
        if any(result.surfaces)
    ]
    header = ["Surface", "Carousels", *(label for label, rate, _ in _rates(result) if rate)]
    return Grid("Surfaces", header, rows)


def _variants(name: str, surface: Surface) -> Grid:
    rows, users = [], sum(variant.users for variant in surface.variants.values())
    for arm, variant in surface.variants.items():
        about = [
            arm,
            f"  {verdicts.counted(variant.users, 'user')}, {variant.users / users:.1%}",
            f"  {verdicts.counted(variant.impressions, 'carousel')}",
        ]
        changes = [
            (variant.clicked_uplift, variant.clicked_difference),
            (variant.value_uplift, variant.value_difference),
            (variant.uplift, None),
        ]
        cells = []
        for (label, rate, form), (uplift, gap) in zip(_rates(variant), changes, strict=True):
            if not rate:
                continue
            change = "baseline" if arm == surface.baseline else "too few clicks"
            if uplift:
                change = _with_interval(uplift, "+,.1%")
            elif gap:
                change = f"difference {_with_interval(gap, '+' + form)}"
            cells.append([label, _with_interval(rate, form), change])
        rows += [[first, *(rest or [""] * 3)] for first, rest in zip_longest(about, cells)]
    header = ["Variant", "Measure", "Result", "Uplift"]
    return Grid(f"A/B test: {name}" if name else "A/B test", header, rows, 2)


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
        if policy.calibration and result.ctr:
            slots = sum(each.slots for each in policy.calibration)
            predicted = sum(each.slots * each.predicted for each in policy.calibration) / slots
            figures = (
                f"{policy.log_loss:.4f}",
                f"{predicted:.3%}",
                f"{policy.model_based.value:.3%}" if policy.model_based else "withheld",
            )
            rows.append([name, *figures])
    if rows and result.ctr:
        rows.append(
            ["a constant", f"{result.constant_log_loss:.4f}", f"{result.ctr.value:.3%}", ""]
        )
    header = ["Policy", "Log-loss", "Predicted for the log", "Model-based (biased)"]
    return Grid("Predictions of the visible slots", header, rows)


def logged_rate(result: Result) -> Interval | None:
    """Return the log's own rate, to set beside the estimates."""
    return next((policy.logged for policy in result.policies.values() if policy.logged), None)


def _estimates(result: Result) -> Grid:
    rows = [
        ["" if at else name, ESTIMATORS[kind], *_figures(estimate), f"{estimate.ess:,.0f}"]
        for name, policy in result.policies.items()
        for at, (kind, estimate) in enumerate(policy.estimates.items())
    ]
    if logged := logged_rate(result):
        rows.append([LOGGED, "", *_figures(logged), ""])
    header = ["Policy", "Estimator", "Estimate", "95% interval", "Effective size"]
    return Grid("Estimated clicks per visible slot", header, rows, 2)


def _figures(interval: Interval, form: str = ".3%") -> tuple[str, str]:
    size = max(abs(interval.low), abs(interval.high)) or 1
    form = form.replace(_AMOUNT, f",.{max(2 - floor(log10(size)), 0)}f")
    value, low, high = (f"{x:{form}}" for x in (interval.value, interval.low, interval.high))
    return value, f"{low.rstrip('%')}{' to ' if low[0] in '+-' else '–'}{high}"


def _with_interval(interval: Interval, form: str = ".3%") -> str:
    return "{} ({})".format(*_figures(interval, form))

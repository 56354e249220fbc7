"""The report's charts, as SVG. No text from a log goes into them."""

from collections.abc import Callable
from io import StringIO

from matplotlib import dates, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, PercentFormatter

from stream import events
from stream.offline.replay.results import Interval, Result
from stream.offline.replay.tables import ESTIMATORS, LOGGED, MOST_SLOTS, logged_rate

_GREY = "#667085"
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "font.family": "sans-serif",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "carousel",  # the same log gives the same page
}


def charts(result: Result) -> dict[str, str]:
    """Return the charts for which there is anything to draw."""
    estimates = sum(len(policy.estimates) for policy in result.policies.values())
    wanted = {
        "estimates": (_estimates, estimates, (9, 0.9 + 0.26 * estimates)),
        "over_time": (_over_time, result.over_time, (9, 2.6)),
        "slots": (_slots, result.slots, (4.4, 3.2)),
        "calibration": (_calibration, result.policies and result.ctr, (4.4, 3.4)),
        "exposure": (_exposure, result.impressions, (4.4, 1.3 + 0.35 * len(result.policies))),
    }
    return {name: _svg(draw, result, size) for name, (draw, data, size) in wanted.items() if data}


def _svg(draw: Callable[[Axes, Result], None], result: Result, size: tuple[float, float]) -> str:
    with rc_context(_STYLE):  # type: ignore[arg-type]
        figure, text = Figure(size, layout="constrained"), StringIO()
        draw(figure.subplots(), result)
        blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=blank)
    return text.getvalue()[text.getvalue().index("<svg") :]


def _estimates(axes: Axes, result: Result) -> None:
    labels: list[str] = []
    for colour, (name, policy) in enumerate(result.policies.items()):
        for kind, each in policy.estimates.items():
            axes.errorbar(each.value, len(labels), xerr=_arms([each]), fmt=f"C{colour}o", capsize=3)
            labels.append(f"{name} · {ESTIMATORS[kind]}")
    if logged := logged_rate(result):
        axes.axvspan(logged.low, logged.high, color=_GREY, alpha=0.15, linewidth=0)
        axes.axvline(logged.value, color=_GREY, linewidth=1)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"Clicks per visible slot; grey is {LOGGED}")
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def _over_time(axes: Axes, result: Result) -> None:
    starts = [period.start for period in result.over_time]
    rates = [period.ctr for period in result.over_time]
    if starts[0] and starts[0] < starts[-1]:
        starts = list(dates.date2num([*map(events.moment, starts)]))  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        axes.set_xlabel("UTC")
    else:
        starts = list(range(1, len(rates) + 1))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("Equal parts of the log, in order")
    axes.plot(starts, [rate.value for rate in rates], ".-", color=_GREY)
    lows, highs = [rate.low for rate in rates], [rate.high for rate in rates]
    axes.fill_between(starts, lows, highs, color=_GREY, alpha=0.15)
    axes.set_ylim(bottom=0)
    axes.set_ylabel("Clicks per visible slot")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _slots(axes: Axes, result: Result) -> None:
    slots = result.slots[:MOST_SLOTS]
    axes.bar([slot.position for slot in slots], [slot.ctr for slot in slots], color=_GREY)
    axes.set(xlabel="Slot", ylabel="Clicks per filled slot")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _calibration(axes: Axes, result: Result) -> None:
    for colour, (name, policy) in enumerate(result.policies.items()):
        predicted = [each.predicted for each in policy.calibration]
        seen = [each.observed for each in policy.calibration]
        values = [each.value for each in seen]
        axes.errorbar(predicted, values, _arms(seen), fmt=f"C{colour}o", markersize=4, label=name)
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=1, linestyle="--")
    # Click rates run from a tenth of a percent to a half, and a bin with no click is at 0.
    axes.set_xscale("symlog", linthresh=0.01)
    axes.set_yscale("symlog", linthresh=0.01)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks([0, 0.01, 0.03, 0.1, 0.3, 1], ["0", "1%", "3%", "10%", "30%", "100%"])
        axis.set_minor_formatter(NullFormatter())
    axes.set(xlim=(0, 1), ylim=(-0.0005, 1), xlabel="Predicted", ylabel="Observed")
    axes.legend(loc="upper left")


def _exposure(axes: Axes, result: Result) -> None:
    lists = {LOGGED: result.exposure} | {n: p.exposure for n, p in result.policies.items()}
    tails = [metrics["aplt"] for metrics in lists.values()]
    heads = [1 - tail for tail in tails]
    axes.barh(list(lists), heads, color=_GREY, label="Short head")
    axes.barh(list(lists), tails, left=heads, color="#cbd2dc", label="Long tail")
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.figure.legend(loc="outside upper center", ncols=2)


def _arms(intervals: list[Interval]) -> list[list[float]]:
    return [[i.value - i.low for i in intervals], [i.high - i.value for i in intervals]]

"""Shows simulated traffic as it flows, and its summary."""

import time
from collections.abc import Iterator

from rich.console import Console
from rich.live import Live
from rich.table import Table

from stream.demo.statistics import Totals
from stream.demo.traffic import Traffic

_RECENT_S = 2
_LINE_EVERY_S = 5  # where standard error is not a terminal
_BARS = "▁▂▃▄▅▆▇█"
_CHART_WIDTH = 40


def watch(traffic: Traffic, rounds: Iterator[None], console: Console) -> None:
    """Drive the rounds, and show how they go."""
    interval = 0.25 if console.is_terminal else _LINE_EVERY_S
    shown_at = time.monotonic()
    with Live(console=console, auto_refresh=False, transient=True) as live:
        for _ in rounds:
            if time.monotonic() - shown_at >= interval:
                shown_at = time.monotonic()
                if console.is_terminal:
                    live.update(_chart(traffic), refresh=True)
                else:
                    figures = ", ".join(f"{k} {v}" for k, v in _figures(_recent(traffic)).items())
                    console.print(
                        f"{traffic.statistics.total.seconds:4.0f} s: {figures}", soft_wrap=True
                    )


def summary(traffic: Traffic) -> tuple[dict[str, object], Table]:
    statistics, total = traffic.statistics, traffic.statistics.total
    first = statistics.between(0, total.seconds / 5)
    last = statistics.between(total.seconds * 4 / 5, float("inf"))
    table = Table("", "first fifth", "last fifth", box=None)
    for (name, early), late in zip(_figures(first).items(), _figures(last).values(), strict=True):
        table.add_row(name, early, late)
    table.caption = (
        f"{total.responses:,} of {total.requests:,} requests answered; "
        f"model version {traffic.model_version}"
    )
    table.caption_justify, table.min_width = "left", len(table.caption)
    result: dict[str, object] = {
        "requests": total.requests,
        "responses": total.responses,
        "errors": total.errors,
        "carousels_clicked": total.clicked,
        "model_version": traffic.model_version,
        "ctr_first": first.ctr,
        "ctr_last": last.ctr,
        "regret_first": first.mean_regret,
        "regret_last": last.mean_regret,
        "tail_share": total.tail_share,
        "requests_per_second": total.rate,
    }
    return result, table


def _figures(totals: Totals) -> dict[str, str]:
    return {
        "CTR": f"{totals.ctr:.3f}",
        "true regret": f"{totals.mean_regret:.3f}",
        "tail share": f"{totals.tail_share:.3f}",
        "requests/s": f"{totals.rate:,.0f}",
    }


def _recent(traffic: Traffic) -> Totals:
    return traffic.statistics.between(traffic.statistics.total.seconds - _RECENT_S, float("inf"))


def _chart(traffic: Traffic) -> Table:
    seconds = traffic.statistics.total.seconds
    step = max(0.5, seconds / _CHART_WIDTH)
    parts = [
        traffic.statistics.between(n * step, (n + 1) * step) for n in range(int(seconds / step))
    ]
    series = [(part.ctr, part.mean_regret, part.tail_share, part.rate) for part in parts]
    title = f"{seconds:.0f} s, model version {traffic.model_version}"
    table = Table(title=title, title_justify="left", show_header=False, box=None, min_width=40)
    for column, (name, figure) in enumerate(_figures(_recent(traffic)).items()):
        values = [point[column] for point in series]
        top = max([*values, 1e-9])
        table.add_row(name, figure, "".join(_BARS[round(7 * value / top)] for value in values))
    return table

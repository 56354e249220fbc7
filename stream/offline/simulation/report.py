"""The runs of a simulation as figures, tables and plots."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich import box
from rich.table import Table
from scipy.special import stdtrit

from stream.config import Settings
from stream.errors import CarouselError
from stream.files.writing import check_outputs, new_file
from stream.offline.simulation.rounds import Run, Scenario
from stream.world import BaseWorld, best_fixed_list

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RunSummary = dict[str, Any]

_FIXED = "best fixed list"
_PICTURES = (".png", ".svg", ".pdf")


def summarise(runs: Sequence[Run]) -> RunSummary:
    """Means over the seeds. With several, `low` and `high` are regret's 95% t-interval."""
    totals = np.cumsum([run.regret for run in runs], axis=1)
    mean = totals.mean(axis=0)
    summary = {
        "cumulative_regret": mean.tolist(),
        "low": None,
        "high": None,
        "regret_by_seed": totals[:, -1].tolist(),
        "regret_last_rounds": float(np.mean([run.regret[-10:] for run in runs])),
        **{name: float(np.mean([run.measures[name] for run in runs])) for name in runs[0].measures},
    }
    if "expected_clicks" in summary:
        summary["expected_clicks_by_seed"] = [run.measures["expected_clicks"] for run in runs]
    if len(runs) > 1:
        margin = stdtrit(len(runs) - 1, 0.975) * totals.std(axis=0, ddof=1) / np.sqrt(len(runs))
        summary |= {"low": (mean - margin).tolist(), "high": (mean + margin).tolist()}
    return summary


def fixed_list(world: BaseWorld, settings: Settings, scenario: Scenario) -> dict[str, float]:
    """Return what the best fixed list in hindsight earns, in the units of a summary."""
    size, carousels = settings.rank.size, scenario.rounds * scenario.users_per_round
    best = best_fixed_list(
        world, scenario.rounds, size, settings.join.visible, scenario.browse, scenario.reward
    )
    return {
        "expected_clicks": best.expected_clicks,
        "clicks": carousels * best.expected_clicks,
        "reward": carousels * best.reward,
    }


def regret_table(summaries: Mapping[str, RunSummary], fixed: Mapping[str, float]) -> Table:
    table = _table("regret", "last rounds", "clicks each", "CTR", "ARP", "APLT")
    for name, summary in summaries.items():
        regret = summary["cumulative_regret"][-1]
        margin = f" ± {summary['high'][-1] - regret:,.0f}" if summary["high"] else ""
        table.add_row(
            name,
            f"{regret:,.0f}{margin}",
            f"{summary['regret_last_rounds']:,.1f}",
            f"{summary['expected_clicks']:.4f}",
            f"{summary['ctr']:.3f}",
            f"{summary['arp']:,.0f}",
            f"{summary['aplt']:.3f}",
        )
    table.add_row(_FIXED, "", "", f"{fixed['expected_clicks']:.4f}")
    return table


def sweep_table(sweeps: Mapping[str, Sequence[RunSummary]], fixed: Mapping[str, float]) -> Table:
    table = _table("λ", "clicks", "change", "ARP", "APLT", "ACLT", "tail seen")
    for name, sweep in sweeps.items():
        for summary in sweep:
            table.add_row(
                name,
                f"{summary['lambda']:g}",
                f"{summary['clicks']:,.0f}",
                f"{summary['clicks'] / max(sweep[0]['clicks'], 1) - 1:+.1%}",
                f"{summary['arp']:,.0f}",
                f"{summary['aplt']:.3f}",
                f"{summary['aclt']:.2f}",
                f"{summary['tail_coverage']:.0%}",
            )
    table.add_row(_FIXED, "", f"{fixed['clicks']:,.0f}")
    return table


def clicks_table(summaries: Mapping[str, RunSummary]) -> Table:
    table = _table("clicks a carousel", "on items new to the user")
    for name, summary in summaries.items():
        table.add_row(name, f"{summary['expected_clicks']:.4f}", f"{summary['new_to_user']:.4f}")
    return table


def check_picture(path: Path) -> None:
    """Refuse now what could not be written once the runs are over."""
    if path.suffix.lower() not in _PICTURES:
        raise CarouselError(f"{path}: a plot's name must end in one of {', '.join(_PICTURES)}.")
    check_outputs([path])


def plot_regret(summaries: Mapping[str, RunSummary], path: Path, title: str = "") -> None:
    axes = _axes("round", "cumulative regret", title)
    worst_first = sorted(summaries, key=lambda name: -summaries[name]["cumulative_regret"][-1])
    for place, name in enumerate(worst_first):
        summary = summaries[name]
        rounds = np.arange(len(summary["cumulative_regret"]) + 1)
        style = "-" if len(summaries) - place <= 10 else "--"  # there are ten colours
        (line,) = axes.plot(rounds, [0, *summary["cumulative_regret"]], style, label=name)
        if summary["high"]:
            band = [0, *summary["low"]], [0, *summary["high"]]
            axes.fill_between(rounds, *band, color=line.get_color(), alpha=0.2, linewidth=0)
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    _save(axes, path)


def plot_clicks(summaries: Mapping[str, RunSummary], path: Path) -> None:
    axes = _axes("round", "expected clicks a carousel", "A real log, simulated browsing")
    for name, summary in summaries.items():
        axes.plot(range(1, len(summary["by_round"]) + 1), summary["by_round"], label=name)
    axes.set_ylim(bottom=0)
    _save(axes, path)


def plot_sweep(sweeps: Mapping[str, Sequence[RunSummary]], path: Path) -> None:
    axes = _axes("share of a list in the long tail (APLT)", "clicks", "")
    for name, sweep in sweeps.items():
        points = [(summary["aplt"], summary["clicks"]) for summary in sweep]
        axes.plot(*zip(*points, strict=True), "o-", label=name)
        for summary, point in zip(sweep, points, strict=True):
            label = f"λ={summary['lambda']:g}"
            axes.annotate(label, point, (4, 4), textcoords="offset points", fontsize=8)
    axes.margins(0.1)
    _save(axes, path)


def _table(*numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("policy", no_wrap=True)
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table


def _axes(across: str, up: str, title: str) -> "Axes":
    from matplotlib.figure import Figure

    axes = Figure(figsize=(8, 4.5), layout="constrained").add_subplot()
    axes.set(xlabel=across, ylabel=up, title=title)
    axes.yaxis.set_major_formatter("{x:,.9g}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.3)
    return axes


def _save(axes: "Axes", path: Path) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    figure = axes.get_figure(root=True)
    assert figure is not None
    with new_file(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=100)  # type: ignore[arg-type]

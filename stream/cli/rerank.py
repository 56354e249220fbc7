"""`carousel rerank`: xQuAD over any recommender's output."""

from pathlib import Path

import click
from rich.progress import Progress
from rich.table import Table

from stream.cli.options import NEW_FILE, json_option, report, setting, stderr, with_settings
from stream.cli.reading import INPUT, column_option, encoding_option, query_option
from stream.config import Settings
from stream.errors import CarouselError
from stream.files.paths import find_files
from stream.files.table import Reading
from stream.files.writing import check_outputs, write_csv
from stream.offline.rerank import Reranked, rerank_files

_METRICS = {
    "arp": "ARP: popularity of a list's items",
    "aplt": "APLT: share of a list in the tail",
    "aclt": "ACLT: tail items in a list",
    "tail_coverage": "ACLT: share of the tail in any list",
    "ndcg": "nDCG",
}


@click.command()
@click.option(
    "--scores", type=INPUT, multiple=True, required=True, help="A table of user_id, item_id, score."
)
@click.option(
    "--interactions", type=INPUT, multiple=True, required=True, help="A table of user_id, item_id."
)
@click.option(
    "--held-out",
    type=INPUT,
    multiple=True,
    help="Later interactions, against which to measure nDCG.",
)
@click.option("--out", type=NEW_FILE, required=True, help="CSV of user_id, item_id, position.")
@setting("--xquad", "xquad.kind", metavar="KIND", help="smooth, binary, smooth-count or off.")
@setting("--lambda", "xquad.lambda", metavar="X", help="The weight of the tail, 0 to 1 (0.4).")
@setting("--size", "rank.size", metavar="N", help="Items in a list.")
@setting("--candidates", "xquad.candidates", metavar="N", help="Use each user's best N (100).")
@setting("--raw-scores", "xquad.scale", flag_value="false", help="Use the scores unscaled.")
@column_option(["user_id", "item_id", "score"])
@query_option("the scores")
@encoding_option
@json_option
@with_settings({"xquad.lambda": 0.4})  # the largest that costs at most 2% of nDCG on MovieLens
def rerank(
    settings: Settings,
    scores: tuple[Path, ...],
    interactions: tuple[Path, ...],
    held_out: tuple[Path, ...],
    out: Path,
    columns: dict[str, str],
    query: str | None,
    encoding: str | None,
) -> None:
    """Rerank any recommender's scores to show more of the long tail."""
    if settings.xquad.weight == "auto":
        raise CarouselError(
            "rerank has no click chances to keep a budget by. Give --lambda a number."
        )
    inputs = find_files([*scores, *interactions, *held_out])
    check_outputs([out], inputs)
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Reranking", total=sum(path.stat().st_size for path in inputs))
        result = rerank_files(
            scores,
            interactions,
            held_out,
            settings.rank.size,
            settings.xquad,
            Reading(columns, encoding, query),
            on_read=lambda count: progress.advance(task, count),
        )
        write_csv(out, ["user_id", "item_id", "position"], result.rows())
    summary = {**result.counts, "before": result.before, "after": result.after}
    report(summary, _table(result), _note(result, settings, out))


def _table(result: Reranked) -> Table:
    table = Table("", box=None)
    for heading in ("before", "after"):
        table.add_column(heading, justify="right")
    for name, before in result.before.items():
        values = (before, result.after[name])
        table.add_row(_METRICS[name], *("n/a" if x is None else f"{x:,.4f}" for x in values))
    return table


def _note(result: Reranked, settings: Settings, out: Path) -> str:
    counts = result.counts
    lines = [
        f"Wrote {out}, with xQuAD {settings.xquad.kind} and lambda {settings.xquad.weight:g}.",
        "Users: {users:,}. Head items: {head_items:,}. Tail items: {tail_items:,}.".format(
            **counts
        ),
    ]
    if counts["masked_scores"]:
        lines.append(
            f"Rows left out: {counts['masked_scores']:,}. Their score is NaN or missing, or "
            "marks an item that was filtered: -inf, or far below all others."
        )
    if counts["new_users"]:
        lines.append(
            f"Users with no interactions: {counts['new_users']:,}. "
            f"Their tail preference is {settings.xquad.default_preference:g}."
        )
    if counts["new_items"]:
        lines.append(f"Items with no interactions: {counts['new_items']:,}. They count as tail.")
    if result.after.get("ndcg", 0) is None:
        lines.append("No user with scores has held-out interactions, so there is no nDCG.")
    return "\n".join(lines)

"""The flags that say how to read input files."""

from collections.abc import Callable, Collection
from pathlib import Path

import click

from stream.cli.options import Command
from stream.errors import CarouselError

INPUT = click.Path(path_type=Path)  # a file, a folder or a glob, which the reader checks


def _encoding(_: click.Context, __: click.Parameter, name: str | None) -> str | None:
    try:
        "a".encode(name or "ascii")
    except (LookupError, ValueError):
        raise CarouselError(
            f"--encoding cannot be {name!r}: expected a name such as utf-8, cp1251 or shift_jis."
        ) from None
    return name


def _query(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text and text.lower().endswith(".sql") and "\n" not in text:
        return Path(text).read_text("utf-8-sig", "replace")
    return text


encoding_option = click.option(
    "--encoding", metavar="NAME", callback=_encoding, help="Of text files, such as cp1251."
)


def query_option(files: str) -> Callable[[Command], Command]:
    description = f"A DuckDB SELECT, or its .sql file, to read instead. `input` holds {files}."
    return click.option("--query", metavar="SQL", callback=_query, help=description)


def column_option(names: Collection[str]) -> Callable[[Command], Command]:
    """Add `--column` for these names of ours, among which dim_0 stands for all features."""

    def parse(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
        columns = {}
        for pair in pairs:
            ours, _equals, theirs = (part.strip() for part in pair.partition("="))
            if (
                not theirs
                or ("dim_0" if ours.removeprefix("dim_").isdecimal() else ours) not in names
            ):
                raise CarouselError(
                    f"--column cannot be {pair!r}. It takes OURS=THEIRS, such as item_id=sku, "
                    f"where OURS is one of {', '.join(sorted(names))}."
                )
            columns[ours] = theirs
        return columns

    return click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="OURS=THEIRS",
        callback=parse,
        help="A column's other name, or a dotted path to it.",
    )

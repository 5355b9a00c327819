"""Tables, progress and JSON. Users' text is only ever shown as text."""

import contextlib
import json
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import tfckpt
from tfckpt.cli.advice import in_options

# rich lays out a whole table before it prints a line, which is slow for a long one.
_MAX_DRAWN_ROWS = 2000


def printable(text: str) -> str:
    """Spells out control characters, and bytes that are not UTF-8."""
    if text.isprintable():
        return text
    return "".join(
        c
        if c.isprintable()
        else f"\\x{ord(c) & 0xFF:02x}"
        if "\udc80" <= c <= "\udcff"
        else ascii(c)[1:-1]
        for c in text
    )


def complain(message: str) -> None:
    print(f"tfckpt: {printable(in_options(message))}", file=sys.stderr)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.1f} TB"


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def names_of(array: tfckpt.Array) -> dict[str, str]:
    """Its key, and the name that its variable had, if that is known."""
    return {"name": array.name} | ({"variable": array.variable_name} if array.variable_name else {})


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str] = ()
) -> None:
    """Draws a table on a terminal. Elsewhere, prints only the rows, with tabs between cells.

    A row may lack its last cells.
    """
    rows = [[printable(cell) for cell in row] for row in rows]
    if not sys.stdout.isatty() or not 0 < len(rows) <= _MAX_DRAWN_ROWS:
        sys.stdout.writelines("\t".join(row) + "\n" for row in rows)
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    # Every key of a variable has this ending, and names work without it.
    rows = [
        [cell.removesuffix("/.ATTRIBUTES/VARIABLE_VALUE") for cell in row]
        + [""] * (len(headings) - len(row))
        for row in rows
    ]
    console = Console()
    widths = [
        max(len(heading), *(len(row[i]) for row in rows)) for i, heading in enumerate(headings)
    ]
    if "variable" in headings and sum(widths) + 3 * len(widths) > console.width:
        # Two long names side by side would both be folded into shreds.
        name, variable = headings.index("name"), headings.index("variable")
        for row in rows:
            row[name], row[variable] = row[name] + f"\n  {row[variable]}" * bool(row[variable]), ""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    used = [i for i in range(len(headings)) if any(row[i] for row in rows)]
    for i in used:
        narrow = max(len(row[i]) for row in rows) <= 18
        table.add_column(
            headings[i],
            justify="right" if headings[i] in right else "left",
            overflow="fold",
            no_wrap=narrow,
        )
    for row in rows:
        table.add_row(*(Text(row[i]) for i in used))
    console.print(table)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


@contextlib.contextmanager
def progress(label: str, total: int | None, wanted: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances a bar, which only a terminal shows."""
    if not (wanted and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)


@contextlib.contextmanager
def progress_by_share(label: str) -> Iterator[Callable[[float], None]]:
    """The same for a function that is told the share that is done."""
    steps, shown = 1000, 0
    with progress(label, steps) as advance:

        def report(share: float) -> None:
            nonlocal shown
            advance(int(share * steps) - shown)
            shown = int(share * steps)

        yield report

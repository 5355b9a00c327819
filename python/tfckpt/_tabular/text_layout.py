"""What the first lines of a delimited text file show: its delimiter, header and columns."""

import collections
import csv
import dataclasses
import io
import itertools
import re
from typing import Any

from tfckpt._tabular import files
from tfckpt._tabular.columns import Column, Holds, Table

_SAMPLE_BYTES, _SAMPLE_CELLS, _SAMPLE_ROWS = 1 << 20, 20_000, 1000
_NUMBER = r"[+-]?(?:(?:[0-9]+[.]?[0-9]*|[.][0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"
_ITEM = rf"(?:np\.float[0-9]+\()?{_NUMBER}\)?"
_PATTERNS = {
    Holds.INTEGERS: r"[+-]?[0-9]+$",
    Holds.FLOATS: rf"{_NUMBER}$",
    Holds.VECTORS: rf"[\[({{]\s*{_ITEM}\s*[\])}}]$|[\[({{]\s*{_ITEM}[\s,]+{_ITEM}"
    rf"|(?=\S*\.){_NUMBER}(?:[\s,]+{_NUMBER})+$",
}
_CELL = re.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()), re.IGNORECASE)
_NUMBERS = (Holds.INTEGERS, Holds.FLOATS)


def _holds(cell: str) -> Holds:
    found = _CELL.match(cell.strip())
    if found is None:
        return Holds.TEXT if cell else Holds.NOTHING_LIKELY
    return [*_PATTERNS][(found.lastindex or 1) - 1]


def _column_holds(cells: list[str]) -> Holds:
    """By the majority, so that a bad cell is later reported as one."""
    counts = collections.Counter(map(_holds, filter(None, cells)))
    if 2 * (counts[Holds.INTEGERS] + counts[Holds.FLOATS]) >= max(counts.total(), 1):
        return Holds.FLOATS if counts[Holds.FLOATS] else Holds.INTEGERS
    if 2 * counts[Holds.VECTORS] >= max(counts.total(), 1):
        return Holds.VECTORS
    return Holds.TEXT if counts else Holds.NOTHING_LIKELY


def _are_ids_with_points(cells: list[str]) -> bool:
    if not all(_holds(cell) in _NUMBERS for cell in cells):
        return False
    numbers = set(map(float, cells))
    return len(numbers) == len(cells) > 1 and all(map(float.is_integer, numbers))


def _with_float_ids(columns: list[Column], cells: list[list[str]]) -> list[Column]:
    """A first column of whole, distinct floats may be ids, if other columns have fractions."""
    others = (float(cell) for rest in cells[1:] for cell in rest if _holds(cell) is Holds.FLOATS)
    if (
        columns[0].holds is Holds.FLOATS
        and _are_ids_with_points(cells[0])
        and not all(map(float.is_integer, others))
    ):
        return [
            dataclasses.replace(columns[0], holds=Holds.INTEGERS, has_points=True),
            *columns[1:],
        ]
    return columns


def sample_of(path: str) -> tuple[str, int]:
    """Its first whole lines, and how many comments of `np.savetxt` stand before them."""
    with files.open_text(path) as file:
        start = file.read(_SAMPLE_BYTES)
    if len(start) == _SAMPLE_BYTES:
        start = start[: max(start.rfind(b"\n"), start.rfind(b"\r")) + 1] or start
    text = start.decode("utf-8-sig", "surrogateescape")
    comments = re.match(rf"(?:#(?: .*)?\r?\n)+(?={_NUMBER}[\s,;])", text)
    # "#" may also be a token, with its vector.
    if comments is None or re.match(rf"#(?: {_NUMBER})+ *\r?\n", text):
        return text, 0
    return text[comments.end() :], comments[0].count("\n")


def _first_quoted_cell(path: str) -> bytes | None:
    """Many writers of tabs never quote, so a token may start with a quote. The first one tells."""
    with files.open_text(path) as file:
        while block := file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES):
            if b'"' in block and (start := re.search(rb'(?:^|(?<=[\t\n]))"', block)):
                # What lies between two tokens of a lone quote holds tabs and a line break.
                cell = re.match(rb'"((?:[^"]|"")*)"(?:[\t\r\n]|$)', block[start.start() :])
                return None if cell is None or (b"\t" in cell[1] and b"\n" in cell[1]) else cell[1]
    return None


@dataclasses.dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoted: bool
    decimal_point: str = "."

    @classmethod
    def of(cls, path: str, sample: str) -> "Dialect":
        lines = re.split("[\r\n]+", re.sub('"[^"]*"', "", sample[:200_000]))[:20]
        longest = max(lines, key=len)
        # A comma may also be part of a number or a token.
        delimiter = next((mark for mark in "\t;,|" if mark in longest), " ")
        if delimiter == ";" and longest.count(",") > longest.count(";") + 1:
            delimiter = ","
        quoted = delimiter != "\t" or _first_quoted_cell(path) is not None
        has_commas = delimiter in "\t;" and re.search(
            f"{delimiter}-?[0-9]+,[0-9]+[{delimiter}\r\n]", sample
        )
        return cls(delimiter, quoted, "," if has_commas else ".")

    def records(self, sample: str) -> list[tuple[list[str], int]]:
        """The first that are not blank, each with the number of its last line."""
        quoting: Any = csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE
        reader = csv.reader(io.StringIO(sample, ""), delimiter=self.delimiter, quoting=quoting)
        found: list[tuple[list[str], int]] = []
        for cells in reader:
            if "".join(cells).strip():
                found.append(
                    ([cell.replace(self.decimal_point, ".") for cell in cells], reader.line_num)
                )
            if len(found) > max(min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(len(cells), 1)), 10):
                break
        return found


def _columns_of(rows: list[list[str]]) -> list[list[str]]:
    return [list(cells) for cells in itertools.zip_longest(*rows, fillvalue="")][: len(rows[0])]


def _counts(cells: list[str], start: int) -> bool:
    return cells == [str(start + n) for n in range(len(cells))]


def _is_header(path: str, first: list[str], rows: list[list[str]]) -> bool:
    own = list(map(_holds, first))
    if not rows:
        return not {*_NUMBERS, Holds.VECTORS}.intersection(own)
    if Holds.FLOATS in own or Holds.VECTORS in own:
        return False
    below = [_column_holds(cells) for cells in _columns_of(rows)][-len(first) :]
    numeric = [n for n, holds in enumerate(below) if holds in (*_NUMBERS, Holds.VECTORS)]
    if first[0] == "" or any(own[n] is Holds.TEXT for n in numeric):
        return True
    # pandas names columns by counting them, and gives every float a point.
    floats = [n for n, holds in enumerate(below) if holds is Holds.FLOATS]
    names = [first[n].strip() for n in floats]
    counts = _counts(names, 0)
    stand_out = len(set(names)) == len(names) > 2 and all(map(str.isdigit, names))
    stand_out = stand_out and all(
        _holds(row[n - len(first)]) is Holds.FLOATS
        for row in rows
        for n in floats
        if len(row) >= len(first)
    )
    if len(names) == 2 if counts else stand_out or (_counts(names, 1) and len(names) > 2):
        raise ValueError(
            f"the first line of {path!r} could be either a header or a row; pass header=True or "
            "header=False"
        )
    return counts and len(names) > 2


@dataclasses.dataclass(frozen=True)
class TextLayout:
    dialect: Dialect
    table: Table
    skipped_lines: int
    """Up to the end of the header."""

    @classmethod
    def of(cls, path: str, header: bool | None) -> "TextLayout | None":
        """None for a file without rows."""
        sample, comments = sample_of(path)
        if sample.startswith(("\udcff\udcfe", "\udcfe\udcff")) or "\0" in sample[:4]:
            raise ValueError(f"{path!r} is not UTF-8 text; save it as UTF-8")
        dialect = Dialect.of(path, sample)
        try:
            records = dialect.records(sample)
        except csv.Error as error:
            raise ValueError(f"{path!r} has a quote that is never closed ({error})") from None
        rows = [cells for cells, _ in records]
        widths = collections.Counter(map(len, rows[1:])).most_common(1)
        if widths and widths[0][1] > 1 and widths[0][0] > len(rows[0]) + 1:
            raise ValueError(
                f"{path!r}, row 1: it has {len(rows[0])} columns, and the rows after it have "
                f"{widths[0][0]}; remove any title above the table"
            )
        if rows and header is None:
            header = _is_header(path, rows[0], rows[1:])
        if len(rows) <= bool(header):
            return None
        if not header:
            cells = _columns_of(rows)
            columns = [Column(str(n), _column_holds(each)) for n, each in enumerate(cells)]
            table = Table(path, _with_float_ids(columns, cells), is_typed=False, has_names=False)
            return cls(dialect, table, comments)
        # R leaves out the name of its index.
        names = [""] * all(len(row) == len(rows[0]) + 1 for row in rows[1:]) + rows[0]
        cells = [column[1:] for column in _columns_of([names, *rows[1:]])]
        columns = [
            Column.named(name.strip() or f"Unnamed: {n}", _column_holds(cells[n]))
            for n, name in enumerate(names)
        ]
        for n, column in enumerate(columns):
            counts = _counts(cells[n], 0) or _counts(cells[n], 1)
            others = (c for c in columns[n + 1 :] if c.family is None)
            if (
                column.name.startswith("Unnamed: ")
                and counts
                and any(c.holds in (Holds.TEXT, Holds.INTEGERS) for c in others)
            ):
                columns[n] = Column(column.name, Holds.NOTHING_LIKELY)
        table = Table(path, _with_float_ids(columns, cells), is_typed=False)
        return cls(dialect, table, comments + records[0][1])


def is_delimited(path: str) -> bool:
    """Whether it is text for pyarrow. The core itself reads lines of a token and its numbers."""
    sample, _ = sample_of(path)
    lines = [line for line in re.split("[\r\n]+", sample[:200_000])[:200] if line.strip()]
    is_named = files.kind_of(path) is not None
    if not lines or "\0" in sample[:4096]:
        return is_named
    fields = re.split("[ \t]+", lines[0].strip())
    numbers = [_holds(field) in _NUMBERS for field in fields]
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        width = len(lines[1].split()) - 1 if len(lines) > 1 else 0
        if not is_named or fields[1] == str(width) != "1":
            return False  # word2vec's header.
    if re.match(r'\{".*":.*\}\s*$', lines[0]):
        raise ValueError(
            f"{path!r} is JSON Lines. Convert it with "
            '`pandas.read_json(path, lines=True).to_parquet("rows.parquet")`'
        )
    below = lines[1].split()[1:] if len(lines) > 1 else []
    if len(fields) > 3 and _counts(fields[1:], 0) and {*map(_holds, below)} == {Holds.FLOATS}:
        return True  # The header that pandas writes.
    starts = [_holds(line.split()[0]) for line in lines]
    if starts.count(Holds.FLOATS) > starts.count(Holds.TEXT) or (
        all(numbers) and set(starts) <= {*_NUMBERS}
    ):
        return True
    if "\t" in lines[0]:
        cells = lines[0].rstrip().split("\t")
        is_row = cells[0] and all(_holds(cell) in _NUMBERS for cell in cells[1:])
        has_point = any(_holds(cell) is Holds.FLOATS for cell in cells[1:])
        if " " in cells[-1] and numbers[-1]:
            return is_named
        if not (is_row and (has_point or cells[1:3] not in (["0", "1"], ["1", "2"]))):
            return True
        all_quoted = all(re.match('"[^\t]*"\t', line) for line in lines)
        return all_quoted or b'""' in (_first_quoted_cell(path) or b"")
    return is_named or (not numbers[-1] and any(mark in lines[0] for mark in ",;|"))

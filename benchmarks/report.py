"""A benchmark's results: kept under build/, and shown as Markdown and as a chart."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

_DEFAULT = Path(__file__).resolve().parent.parent / "build" / "bench"
RESULTS = Path(os.environ.get("CKPT_BENCH_DIR", _DEFAULT)) / "results"
LARGE = 10
_MARK = "Large: "


@dataclasses.dataclass
class Row:
    """Our cost and others', in seconds or bytes. Less is better.

    The peer is the best of the code that an expert would write. The usual way may stand beside
    it. `at_least` is the target against the peer, and `usual_at_least` against the usual way.
    """

    work: str
    ours: float
    peer: str = ""
    theirs: float = 0
    usual: str = ""
    usual_cost: float = 0
    unit: str = "s"
    at_least: float = 0
    usual_at_least: float = 0
    under: float = 0
    headline: str = ""

    @classmethod
    def of(cls, work: str, costs: Mapping[str, float], usual: str = "", **fields: Any) -> Self:
        """`costs` has "ours". The peer is the cheapest of the others, the usual way included."""
        others = {name: cost for name, cost in costs.items() if not name.startswith("ours")}
        peer = min(others, key=others.__getitem__)
        return cls(work, costs["ours"], peer, others[peer], usual, others.get(usual, 0), **fields)

    def _ratio(self, cost: float) -> float:
        floor = 1e-9 if self.unit == "s" else 1e6
        return max(cost, floor) / max(self.ours, floor)

    @property
    def ratio(self) -> float:
        return self._ratio(self.theirs)

    @property
    def missed(self) -> bool:
        return bool(
            self.ratio < self.at_least
            or self._ratio(self.usual_cost) < self.usual_at_least
            or 0 < self.under <= self.ours
        )

    def amount(self, value: float) -> str:
        if not self.unit:
            return f"{value:,.0f}"
        if self.unit == "%":
            return f"{value:.3f}"
        if self.unit == "B":
            return f"{value / 1e6:,.0f} MB"
        factor, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
        return f"{value * factor:.3g} {unit}"

    def ratio_text(self, name: str, cost: float) -> str:
        ratio = self._ratio(cost)
        return f"{ratio:,.{2 * (ratio < 10)}f}x" if name else ""

    def cells(self) -> list[str]:
        targets = [
            f"{self.at_least:.3g}x" * bool(self.at_least),
            f"{self.usual_at_least:.3g}x the usual" * bool(self.usual_at_least),
            f"under {self.amount(self.under)}" * bool(self.under),
        ]
        return [
            self.work,
            self.amount(self.ours),
            self.peer and f"{self.peer}: {self.amount(self.theirs)}",
            self.ratio_text(self.peer, self.theirs),
            "the same"
            if self.usual == self.peer != ""
            else self.usual and f"{self.usual}: {self.amount(self.usual_cost)}",
            self.ratio_text(self.usual, self.usual_cost),
            ", ".join(filter(None, targets)) + " **missed**" * self.missed,
        ]


def keep(suite: str, scale: float, rows: list[Row]) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    text = json.dumps([dataclasses.asdict(row) for row in rows])
    (RESULTS / f"{suite}-{scale:g}.json").write_text(text)


def kept(suite: str, scale: float) -> list[Row]:
    """The rows of the suite's last run at this scale, if there was one."""
    path = RESULTS / f"{suite}-{scale:g}.json"
    return [Row(**row) for row in json.loads(path.read_text())] if path.exists() else []


def _heading(suite: str) -> str:
    return suite.capitalize().replace("_", " ")


def _markdown(suite: str, lines: list[list[str]]) -> str:
    headings = ["Work", "Ours", "Best peer", "Ratio", "Usual way", "Ratio", "Target"]
    rules = ["---", "--:", "---", "--:", "---", "--:", "---"]
    used = [i for i in range(len(lines[0])) if any(line[i] for line in lines)]
    text = "".join(
        f"| {' | '.join(line[i] for i in used)} |\n" for line in [headings, rules, *lines]
    )
    return f"## {_heading(suite)}\n\n{text}"


def table(suite: str, rows: list[Row]) -> str:
    """With the usual way and the targets, which the page leaves out."""
    return _markdown(suite, [row.cells() for row in rows]) if rows else ""


def _page_lines(rows: list[Row]) -> list[list[str]]:
    lines = [row.cells()[:4] for row in rows]
    return [a for a, b in zip(lines, [[], *lines], strict=False) if a[1:] != b[1:]]


def _lines_on_page(text: str, suite: str) -> list[list[str]]:
    table = text.partition(f"## {_heading(suite)}\n\n")[2].partition("\n\n")[0]
    return [line[2:-2].split(" | ") for line in table.splitlines()[2:]]


def _growth_lines(lines: list[list[str]], text: str, suites: Sequence[str]) -> list[list[str]]:
    """With every suite's headlines at the large scale: from its last run, or else the page."""
    large = {line[0]: line for line in _lines_on_page(text, "growth") if line[0].startswith(_MARK)}
    rows = [row for name in suites for row in kept(name, LARGE) if row.headline]
    large |= {_MARK + row.headline: [_MARK + row.headline, *row.cells()[1:4]] for row in rows}
    return [line for line in lines if line[0] not in large] + list(large.values())


def replace_tables(page: Path, suites: Sequence[str]) -> None:
    """The tables end the page, from the first suite's heading on."""
    text = page.read_text()
    before = text.partition(f"## {_heading(suites[0])}\n")[0]
    # A suite that has not been run here keeps its table.
    lines = {name: _page_lines(kept(name, 1)) or _lines_on_page(text, name) for name in suites}
    lines["growth"] = _growth_lines(lines["growth"], text, suites)
    tables = [_markdown(name, lines[name]) for name in suites if lines[name]]
    if (recalls := RESULTS / "search-1.png").exists():
        page.with_name("search.png").write_bytes(recalls.read_bytes())
    page.write_text(before + "\n".join(tables))


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = sorted((row for row in rows if row.headline), key=lambda row: row.ratio)
    figure = Figure(figsize=(8, 0.9 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.headline for row in rows], [row.ratio for row in rows], color="#e8710a")
    axes.bar_label(bars, [f"{row.ratio:,.{int(row.ratio < 10)}f}x" for row in rows], padding=4)
    axes.set(
        xscale="log",
        xlim=(0.7 * min(rows[0].ratio, 1), 1.5 * rows[-1].ratio),
        xlabel="Times faster than the best code without this package (log scale)",
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xticks([x for x in (1, 2, 5, 10, 20, 50, 100, 500) if x < axes.get_xlim()[1]])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def draw_recalls(sets: Mapping[str, Mapping[str, list[tuple[float, float]]]], path: Path) -> None:
    """For each set and index, pairs of a recall and a rate."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for axes, (name, curves) in zip(figure.subplots(1, len(sets)), sets.items(), strict=True):
        for label, points in curves.items():
            style = {"color": "black", "linewidth": 2.5} if label == "ours" else {}
            axes.plot(*zip(*points, strict=True), marker=".", label=label, **style)
        axes.set(title=name, xlabel="Recall of the 10 nearest", xlim=(0.8, 1), yscale="log")
        axes.set(ylabel="Queries a second, one at a time", xticks=[0.8, 0.85, 0.9, 0.95, 1])
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)

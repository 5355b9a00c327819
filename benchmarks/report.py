"""A benchmark's results, as Markdown and as a chart."""

import dataclasses
from pathlib import Path


@dataclasses.dataclass
class Row:
    """Our cost and a peer's, in seconds or bytes. Less is better."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    unit: str = "s"
    at_least: float | None = None
    under: float | None = None
    headline: str = ""

    @property
    def ratio(self) -> float:
        return self.theirs / max(self.ours, 1e-9 if self.unit == "s" else 1e6)

    @property
    def missed(self) -> bool:
        return bool(
            (self.at_least and self.ratio < self.at_least)
            or (self.under and self.ours >= self.under)
        )

    def amount(self, value: float) -> str:
        if self.unit == "B":
            return f"{value / 1e6:,.0f} MB"
        factor, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
        return f"{value * factor:.3g} {unit}"


def print_table(title: str, rows: list[Row]) -> None:
    print(f"\n### {title.capitalize()}\n")
    print("| Work | Ours | Peer | Peer's | Ratio | Target |\n|---|--:|---|--:|--:|---|")
    for row in rows:
        target = (
            f"{row.at_least:.3g}x"
            if row.at_least
            else f"under {row.amount(row.under)}"
            if row.under
            else ""
        )
        compared = (
            [row.amount(row.theirs), f"{row.ratio:.2f}x" if row.ratio < 10 else f"{row.ratio:.0f}x"]
            if row.peer
            else ["", ""]
        )
        cells = [
            row.work,
            row.amount(row.ours),
            row.peer,
            *compared,
            target + " **missed**" * row.missed,
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def draw_chart(rows: list[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = sorted((row for row in rows if row.headline), key=lambda row: row.ratio)
    figure = Figure(figsize=(8, 0.9 + 0.34 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([row.headline for row in rows], [row.ratio for row in rows], color="#e8710a")
    axes.bar_label(bars, [f"{row.ratio:,.{int(row.ratio < 10)}f}x" for row in rows], padding=4)
    axes.set(
        xscale="log",
        xlim=(0.7 * min(rows[0].ratio, 1), 2.5 * rows[-1].ratio),
        xlabel="Times faster than stock TensorFlow (log scale)",
    )
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)

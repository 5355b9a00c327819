"""Times each job beside its peers, checks that their results are equal, and prints a table."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import run_suite
from benchmarks.report import draw_chart, print_table

SUITES = ["reading", "formats", "tables", "growth", "streaming", "layers", "tools"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    parser.add_argument("--chart", type=Path, help="an image to draw the headline rows in")
    options = parser.parse_args()
    rows = []
    for name in options.only:
        # A new process for each, so that none inherits another's heap or mappings.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = process.submit(run_suite, name, options.scale).result()
        print_table(name, found)
        rows += found
    if options.chart:
        draw_chart(rows, options.chart)
    print(f"\n{sum(row.missed for row in rows)} rows missed their target")


if __name__ == "__main__":
    main()

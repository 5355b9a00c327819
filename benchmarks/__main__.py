"""Times each job beside its peers, checks that their results are equal, and prints the tables."""

import argparse
from pathlib import Path

from benchmarks import OPT_IN, SUITES, in_new_process, report, run_suite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=SUITES + OPT_IN, default=SUITES)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the size of the data")
    parser.add_argument("--chart", type=Path, help="an image to draw the headline rows in")
    parser.add_argument("--page", type=Path, help="a Markdown file whose tables to replace")
    options = parser.parse_args()
    missed = 0
    for name in options.only:
        rows = in_new_process(run_suite, name, options.scale)
        report.keep(name, options.scale, rows)
        missed += sum(row.missed for row in rows)
        print(report.table(name, rows), flush=True)
    if options.chart:
        report.draw_chart(
            [row for name in SUITES + OPT_IN for row in report.kept(name, 1)], options.chart
        )
    if options.page:
        report.replace_tables(options.page, SUITES + OPT_IN)
    print(f"{missed} rows missed their target")


if __name__ == "__main__":
    main()

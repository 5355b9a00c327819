"""Every suite runs at a tiny scale, and so checks its results. No time is asserted."""

import json
import os
import subprocess
import sys

import pytest

from support.environment import ROOT

sys.path.append(str(ROOT))
from benchmarks import OPT_IN, SUITES, report

SCALES = {"search": 0.02, "beyond_memory": 0.002, "cold_search": 0.002}


@pytest.mark.parametrize("suite", SUITES + OPT_IN)
def test_suite(suite, tmp_path):
    # Not run from the checkout, whose sources would hide an installed package.
    for folder in ("benchmarks", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    if suite == "servers":
        pytest.importorskip("mlserver")
    scale = SCALES.get(suite, 0.01)
    environment = os.environ | {"CKPT_BENCH_DIR": str(tmp_path), "CKPT_BENCH_LIGHT": "1"}
    environment.pop("TORCH_PYTHON", None)
    command = [sys.executable, "-m", "benchmarks", "--only", suite, "--scale", str(scale)]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    if "no network namespace" in result.stdout:
        pytest.skip(result.stdout)
    rows = json.loads((tmp_path / "results" / f"{suite}-{scale}.json").read_text())
    assert rows
    assert all(f"| {row['work']} |" in result.stdout for row in rows)


def test_the_page_keeps_every_row_that_was_not_measured_again(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "RESULTS", tmp_path / "results")
    text, page = (ROOT / "docs/benchmarks.md").read_text(), tmp_path / "page.md"
    page.write_text(text)
    report.replace_tables(page, SUITES + OPT_IN)
    assert page.read_text() == text

    large = [line for line in text.splitlines() if line.startswith("| Large: ")]
    headline = large[0].split(" | ")[0].removeprefix("| Large: ")
    report.keep("growth", 1, [report.Row("Fill", 1, "stock", 2)])
    report.keep(SUITES[0], report.LARGE, [report.Row("Read", 1, "stock", 3, headline=headline)])
    report.replace_tables(page, SUITES + OPT_IN)
    growth = page.read_text().partition("## Growth\n\n")[2].partition("\n\n")[0]
    assert growth.splitlines()[2:] == [
        "| Fill | 1 s | stock: 2 s | 2.00x |",
        f"| Large: {headline} | 1 s | stock: 3 s | 3.00x |",
        *large[1:],
    ]

"""Every suite runs at a tiny scale, and so checks its results. No time is asserted."""

import json
import os
import subprocess
import sys

import pytest

from support.environment import ROOT

sys.path.append(str(ROOT))
from benchmarks import OPT_IN, SUITES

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

"""The manual's shell commands, as a newcomer runs them.

They build, test and benchmark the project, so running them is left to `make check-manual`. The
servers' commands run in tests/distribute.
"""

import os
import shlex
import subprocess
import sys

import pytest

from support.environment import CORPUS, ROOT
from support.manual import PAGES, shell_commands, write_example_files

COMMANDS = [
    line for line in shell_commands(*PAGES) if ".data_service " not in line and line[-1:] != "&"
]


@pytest.fixture(scope="module")
def newcomer(tmp_path_factory):
    """A clone of the last commit, and a shell whose Python has nothing installed."""
    home = tmp_path_factory.mktemp("newcomer")
    subprocess.run(["git", "clone", "--quiet", ROOT, home / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "venv", home / "env"], check=True)
    write_example_files(home / "clone")
    of_outer_make = ("MAKEFLAGS", "MAKELEVEL", "PYTEST_FLAGS")
    inherited = {name: value for name, value in os.environ.items() if name not in of_outer_make}
    path = f"{home}/env/bin:{os.environ['PATH']}"
    yield {"cwd": home / "clone", "env": {**inherited, "PATH": path, "CKPT_CORPUS": str(CORPUS)}}
    subprocess.run(["make", "clean"], cwd=home / "clone", check=True)


@pytest.mark.manual
@pytest.mark.parametrize("command", COMMANDS)
def test_runs_in_a_fresh_clone(command, newcomer):
    assert subprocess.run(command, shell=True, **newcomer).returncode == 0


@pytest.mark.parametrize("command", [line for line in COMMANDS if line.startswith("make ")])
def test_make_knows_the_target(command):
    dry_run = [*shlex.split(command), "--dry-run"]
    assert subprocess.run(dry_run, cwd=ROOT, capture_output=True).returncode == 0

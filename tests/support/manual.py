"""The README and the manual, and the files that their examples assume."""

import contextlib
import re
import runpy

from support.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SERVERS_PAGE = ROOT / "docs/servers.md"
"""tests/distribute runs its examples."""


def code_blocks(page):
    """Pairs of a language and its code."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


def shell_commands(*pages):
    """The distinct lines of the `sh` blocks, in order and without comments."""
    lines = [
        line.partition("#")[0].strip()
        for page in pages
        for language, block in code_blocks(page)
        if language == "sh"
        for line in block.splitlines()
    ]
    return list(dict.fromkeys(lines))


def write_example_files(directory):
    with contextlib.chdir(directory):
        runpy.run_path(str(ROOT / "examples/manual_files.py"))

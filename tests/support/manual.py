"""The README and the manual, and the files that their examples assume."""

import contextlib
import re

from support.environment import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    """Runs the README's examples, which write them."""
    examples = [block for language, block in code_blocks(PAGES[0]) if language == "python"]
    with contextlib.chdir(directory):
        exec("\n".join(examples), {})

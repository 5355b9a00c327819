"""The repository, the corpus of real files, and other processes."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TEST_LIBRARIES = ROOT / "build/testing"
CORPUS = Path(os.environ.get("CKPT_CORPUS", ROOT.parent / "shared" / "corpus"))
needs_corpus = pytest.mark.skipif(
    not CORPUS.is_dir(), reason="the corpus of real files is absent; CKPT_CORPUS names its folder"
)


def corpus_items(kind):
    items = json.loads((CORPUS / "manifest.json").read_text()) if CORPUS.is_dir() else []
    return [pytest.param(item, id=item["name"]) for item in items if item["kind"] == kind]


def run_python(code, *arguments, **options):
    """Runs code in a new process, which must succeed, and returns its output."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def holds_on(path, process="self"):
    """How many descriptors and mappings a process has of files whose path starts with `path`."""
    links = [os.path.realpath(link) for link in Path(f"/proc/{process}/fd").iterdir()]
    lines = links + Path(f"/proc/{process}/maps").read_text(errors="replace").splitlines()
    return sum(str(path) in line for line in lines)


def bytes_read_by(work):
    """Through system calls, by all threads."""

    def total():
        return int(Path("/proc/self/io").read_text().split()[1])

    before = total()
    work()
    return total() - before


def private_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) * 1024


@contextlib.contextmanager
def peak_private_bytes():
    """Gives a list, which fills with samples of the private memory that the block has added."""
    samples, before, done = [0], private_bytes(), threading.Event()

    def sample():
        while not done.wait(0.01):
            samples.append(private_bytes() - before)

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        done.set()
        thread.join()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]

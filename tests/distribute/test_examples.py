"""The manual's page on servers, and the example that starts some, run as written."""

import contextlib
import re
import shlex
import subprocess
import sys

import pytest

from support.environment import ROOT
from support.manual import SERVERS_PAGE, code_blocks
from support.servers import fetch, listens, running, wait_until


def test_the_page(tmp_path, monkeypatch, capfd):
    pytest.importorskip("mlserver")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with contextlib.ExitStack() as servers:
        names = {}
        for language, block in code_blocks(SERVERS_PAGE):
            if language == "python":
                capfd.readouterr()
                exec(block, names)
                assert capfd.readouterr().out.splitlines() == re.findall(r"# prints (.*)", block)
                continue
            for line in block.splitlines():
                command = sys.executable, *shlex.split(line)[1:-1]
                servers.enter_context(running(*command, stdout=subprocess.DEVNULL))
            if ports := re.findall(r"127.0.0.1:(\d+)", block):
                wait_until(lambda ports=ports: all(listens(int(port)) for port in ports))
            else:
                wait_until(lambda: fetch(8080, "/v2/models/shop/ready")[0] == 200)


def test_distributed_training():
    command = [sys.executable, ROOT / "examples/distributed_training.py"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert sorted(result.stdout.splitlines()) == [
        f"worker {i} read 4096 rows, {4096 * i} to {4096 * i + 4095}, and learned [2.0, -3.0, 0.5]"
        for i in range(2)
    ], result.stderr[-2000:]

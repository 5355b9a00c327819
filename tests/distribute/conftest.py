"""These tests start servers, so each file runs in a network namespace that has only loopback.

`python examples/loopback.py python -m pytest tests/distribute` shows the tests one by one.
"""

import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import pytest

from support.environment import ROOT

loopback = SimpleNamespace(**runpy.run_path(str(ROOT / "examples/loopback.py")))


class InNamespace(pytest.Item):
    def runtest(self):
        try:
            command = loopback.wrapped([sys.executable, "-m", "pytest", "-q", str(self.path)])
        except OSError as error:
            pytest.skip(str(error))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        result = subprocess.run(command, capture_output=True, text=True, env=environment)
        if result.returncode != 0:
            pytest.fail(result.stdout[-20_000:] + result.stderr[-3000:], pytrace=False)

    def reportinfo(self):
        return self.path, 0, self.name


class WholeFile(pytest.File):
    def collect(self):
        yield InNamespace.from_parent(self, name="in_a_namespace")


def pytest_pycollect_makemodule(module_path, parent):
    return None if loopback.is_inside() else WholeFile.from_parent(parent, path=module_path)

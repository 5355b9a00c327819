"""Builds the C++ tests, and copies the libraries that the Python tests load into build/."""

import shutil
import subprocess
import sys

from configure import DOCTEST
from find_bazel import ROOT, bazel_command, install_once

_HELPERS = ["//cc/testing:test_file_system.so", "//cc/testing:kill_switch.so"]

if __name__ == "__main__":
    install_once(["doctest 2.*"], DOCTEST)
    targets = _HELPERS if "--only-helpers" in sys.argv else ["//cc/..."]
    if code := subprocess.call([*bazel_command(), "build", *targets], cwd=ROOT):
        sys.exit(code)
    (helpers := ROOT / "build/testing").mkdir(parents=True, exist_ok=True)
    for library in (ROOT / "bazel-bin/cc/testing").glob("*.so"):
        (helpers / library.name).unlink(missing_ok=True)
        shutil.copyfile(library, helpers / library.name)

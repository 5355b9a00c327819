"""Builds the C++ tests, and copies the libraries that the Python tests load into build/."""

import shutil
import subprocess
import sys

from configure import DOCTEST
from find_bazel import ROOT, bazel_command, install_once

if __name__ == "__main__":
    install_once(["doctest 2.*"], DOCTEST)
    if code := subprocess.call([*bazel_command(), "build", "//cc/..."], cwd=ROOT):
        sys.exit(code)
    (helpers := ROOT / "build/testing").mkdir(parents=True, exist_ok=True)
    for library in (ROOT / "bazel-bin/cc/testing").glob("*.so"):
        (helpers / library.name).unlink(missing_ok=True)
        shutil.copyfile(library, helpers / library.name)

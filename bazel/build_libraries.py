"""Builds the two libraries with Bazel and copies them into the Python packages."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from configure import CONFIGURATION
from find_bazel import ROOT, bazel_command


def _configured_version() -> str:
    words = shlex.split(CONFIGURATION.read_text())
    return next(word for word in words if "CKPT_TF_VERSION=" in word).rpartition("=")[2]


def build_libraries(
    ops_package: Path,
    numpy_package: Path,
    output_base: Path | None = None,
) -> None:
    """Builds for the configured TensorFlow, and records its version beside the libraries.

    With an `output_base`, the build leaves no server and no link in the checkout.
    """
    outputs = ROOT / "bazel-bin"
    startup_options, build_options = [], []
    if output_base is not None:
        outputs = output_base / "link-bin"
        startup_options = ["--batch", f"--output_base={output_base / 'base'}"]
        build_options = [f"--symlink_prefix={output_base}/link-"]
    targets = ["//:_ckpt_ops.so", "//python/tfckpt:_native.so"]
    command = [*bazel_command(), *startup_options, "build", *build_options, *targets]
    subprocess.run(command, cwd=ROOT, check=True)
    for built, package in [
        (outputs / "_ckpt_ops.so", ops_package),
        (outputs / "python/tfckpt/_native.so", numpy_package),
    ]:
        package.mkdir(parents=True, exist_ok=True)
        # Overwriting in place would crash a process that has the old one loaded.
        (package / built.name).unlink(missing_ok=True)
        shutil.copyfile(built, package / built.name)
    (numpy_package / "built_against.txt").write_text(_configured_version())


if __name__ == "__main__":
    try:
        build_libraries(
            ROOT / "tensorflow_ckpt_ops",
            ROOT / "python/tfckpt",
        )
    except subprocess.CalledProcessError as error:
        sys.exit(error.returncode)

"""Builds one manylinux wheel in dist/, with the libraries for each supported TensorFlow."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from build_libraries import build_libraries
from configure import CONFIGURATION
from find_bazel import ROOT

VERSIONS = ["2.20", "2.21", "2.22"]
WORK = ROOT / "build/release"


def run(*command: str | Path, **environment: str) -> None:
    subprocess.run(command, cwd=ROOT, env=os.environ | environment, check=True)


def python_with(version: str) -> Path:
    """An environment that has this TensorFlow, and is kept for the next release."""
    python = WORK / version / "bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", WORK / version)
    run(
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        f"tensorflow-cpu=={version}.*",
        "-r",
        "requirements-build.txt",
    )
    return python


def build_all(tree: Path) -> None:
    earlier = CONFIGURATION.read_bytes()
    try:
        for version in VERSIONS:
            run(python_with(version), "bazel/configure.py")
            folder = "." if version == VERSIONS[-1] else "tf_" + version.replace(".", "_")
            with tempfile.TemporaryDirectory() as output_base:
                build_libraries(
                    tree / "tensorflow_ckpt_ops" / folder,
                    tree / "tfckpt" / folder,
                    Path(output_base),
                )
    finally:
        CONFIGURATION.write_bytes(earlier)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        build_all(tree := Path(scratch, "libraries"))
        # From an sdist, so that nothing left over in the checkout gets in.
        run(
            sys.executable,
            "-m",
            "build",
            "--no-isolation",
            "--skip-dependency-check",
            "--outdir",
            scratch,
            CKPT_RELEASE_LIBRARIES=str(tree),
        )
        shutil.rmtree(ROOT / "dist", ignore_errors=True)
        tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        (wheel,) = Path(scratch).glob("*.whl")
        run(
            sys.executable,
            "-m",
            "auditwheel",
            "repair",
            "--exclude",
            "libtensorflow_*",
            "-w",
            "dist",
            wheel,
            PATH=tools,
        )


if __name__ == "__main__":
    main()

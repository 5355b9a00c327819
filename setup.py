"""Runs the Bazel build for pip. The rest of the packaging is in pyproject.toml."""

import os
import shutil
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "bazel"))

from build_libraries import build_libraries  # noqa: E402
from configure import CONFIGURATION, configure  # noqa: E402

# For a release, bazel/release.py names a tree with the libraries for every supported TensorFlow.
RELEASE = os.environ.get("CKPT_RELEASE_LIBRARIES")


class BazelBuild(build_ext):
    def run(self) -> None:
        in_place = self.editable_mode or self.inplace
        built = Path(self.build_lib)
        if RELEASE:
            shutil.copytree(RELEASE, built, dirs_exist_ok=True)
            return
        # pip's build environment is about to vanish, so the checkout keeps its own settings.
        earlier = CONFIGURATION.read_bytes() if CONFIGURATION.exists() else None
        try:
            configure()
            with tempfile.TemporaryDirectory() as output_base:
                build_libraries(
                    (ROOT if in_place else built) / "tensorflow_ckpt_ops",
                    (ROOT / "python" if in_place else built) / "tfckpt",
                    output_base=Path(output_base),
                )
        finally:
            CONFIGURATION.unlink(missing_ok=True)
            if earlier is not None:
                CONFIGURATION.write_bytes(earlier)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


def tensorflow_requirement() -> str:
    """The distribution that is installed, at its minor version."""
    for name in ("tensorflow", "tensorflow-cpu"):
        for found in metadata.distributions(name=name):
            major, minor = found.version.split(".")[:2]
            return f"{name}=={major}.{minor}.*"
    sys.exit("Install tensorflow or tensorflow-cpu first, or build without --no-build-isolation.")


setup(
    cmdclass={"build_ext": BazelBuild},
    distclass=BinaryDistribution,
    # No requirement can say "either distribution", so a release leaves the choice to the user.
    install_requires=[
        *([] if RELEASE else [tensorflow_requirement()]),
        "keras>=3.14",
        "ml_dtypes",
        "numpy",
        "rich",
    ],
)

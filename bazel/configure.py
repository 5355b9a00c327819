"""Points Bazel at the running Python's TensorFlow, headers and flags."""

import os
import shlex
import sys
import sysconfig
from pathlib import Path

from find_bazel import CACHE, ROOT, install_once

CONFIGURATION = ROOT / ".bazelrc.configured"
# Only the tests need it, so build_tests.py installs it.
DOCTEST = CACHE / "doctest-2"


def _highway(tensorflow_headers: str) -> Path:
    """The folder of Highway's headers, which TensorFlow's wheel has from 2.21 on."""
    for header in Path(tensorflow_headers).glob("external/*highway/hwy/highway.h"):
        return header.parent
    install_once(["libhwy 1.3.*"], prefix := CACHE / "highway-1.3")
    return prefix / "include/hwy"


def configure() -> str:
    """Writes .bazelrc.configured and returns TensorFlow's version."""
    try:
        import pybind11
        import tensorflow as tf
    except ModuleNotFoundError as error:
        sys.exit(f"{sys.executable} has no {error.name}. Install it, or run `make build`.")

    defines = [flag[2:] for flag in tf.sysconfig.get_compile_flags() if flag.startswith("-D")]
    defines.append("CKPT_TF_MINOR=" + tf.__version__.split(".")[1])
    settings = {
        "CKPT_TF_VERSION": tf.__version__,
        "CKPT_TF_DIR": tf.sysconfig.get_lib(),
        "CKPT_TF_DEFINES": ",".join(defines),
        "CKPT_PYTHON_INCLUDE": sysconfig.get_path("include"),
        "CKPT_PYBIND11_INCLUDE": pybind11.get_include(),
        "CKPT_HIGHWAY_DIR": str(_highway(tf.sysconfig.get_include())),
        "CKPT_DOCTEST_INCLUDE": str(DOCTEST / "include"),
    }
    options = [f"--repo_env={name}={value}" for name, value in settings.items()]
    options.append(f"--disk_cache={CACHE / 'objects'}")
    if os.environ.get("CKPT_STRICT"):
        options.append("--config=strict")
    CONFIGURATION.write_text("".join(f"build {shlex.quote(option)}\n" for option in options))
    return str(tf.__version__)


if __name__ == "__main__":
    print(f"Configured for TensorFlow {configure()} in {sys.executable}")

"""Runs a suitable Bazel with the given arguments, installing one if there is none."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = (ROOT / ".bazelversion").read_text().strip()
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorflow_ckpt_ops"


def _on_path() -> str | None:
    if bazelisk := shutil.which("bazelisk"):
        return bazelisk
    if bazel := shutil.which("bazel"):
        # Asked from the root, a Bazelisk named `bazel` reports the pinned version too.
        answer = subprocess.run([bazel, "--version"], cwd=ROOT, capture_output=True, text=True)
        if VERSION in answer.stdout:
            return bazel
    return None


async def _install(specs: list[str], prefix: Path) -> None:
    import rattler

    print(f"Installing {specs[0]} from conda-forge into {prefix}", file=sys.stderr)
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, show_progress=False)


def install_once(specs: list[str], prefix: Path) -> None:
    """Installs conda-forge's packages under `prefix`, unless they are there."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "install.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "installed").exists():
            asyncio.run(_install(specs, prefix))
            (prefix / "installed").touch()


def bazel_command() -> list[str]:
    """The start of a Bazel command line; more start-up options may follow it."""
    if found := _on_path():
        return [found]
    prefix = CACHE / f"bazel-{VERSION}"
    install_once([f"bazel =={VERSION}", "openjdk 21.*"], prefix)
    return [
        str(prefix / "bin/bazel-real"),
        f"--server_javabase={prefix / 'lib/jvm'}",
        # Only the copies of Bazel's helpers that lie there find their libraries.
        f"--output_user_root={prefix / 'share/bazel'}",
    ]


if __name__ == "__main__":
    sys.exit(subprocess.call([*bazel_command(), *sys.argv[1:]], cwd=ROOT))

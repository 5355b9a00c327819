"""Runs a command in a network namespace that has only loopback.

    python examples/loopback.py COMMAND...

TensorFlow's servers listen on every address, without authentication. In such a namespace, no
other machine can reach them.
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

_INSIDE = "CKPT_LOOPBACK_ONLY"
_SET_FLAGS, _UP = 0x8914, 1


def is_inside() -> bool:
    return os.environ.get(_INSIDE) == os.readlink("/proc/self/ns/net")


def wrapped(command: list[str]) -> list[str]:
    """The command that runs `command` there. Raises OSError where no namespace can be made."""
    if is_inside():
        return command
    as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
    start = ["unshare", *as_root, "--net", sys.executable, os.path.abspath(__file__), "--inside"]
    trial = subprocess.run([*start, "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        raise OSError(f"no network namespace can be made here: {trial.stderr.strip()[-200:]}")
    return start + command


def _become(command: list[str]) -> None:
    try:
        command = wrapped(command)
    except OSError as error:
        sys.exit(f"Skipped, since {error}")
    os.execvp(command[0], command)


def enter() -> None:
    """Starts this program again in such a namespace, unless it is in one."""
    if not is_inside():
        _become([sys.executable, *sys.orig_argv[1:]])


if __name__ == "__main__":
    if sys.argv[1] == "--inside":
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sh22x", b"lo", _UP))
        os.environ[_INSIDE] = os.readlink("/proc/self/ns/net")
        del sys.argv[1]
    _become(sys.argv[1:])

"""What a kill would leave at each step of a slow writer, all from one run of it."""

import os
import signal
import subprocess
import sys
import textwrap

from support.environment import TEST_LIBRARIES

_RUN = """
import ctypes, signal, sys
import keras, numpy as np, tensorflow as tf, tensorflow_ckpt_ops as ckpt

exec(sys.argv[1])
ctypes.CDLL(None).kill_switch_set(0, signal.SIGSTOP, int(sys.argv[3]))
exec(sys.argv[2])
ctypes.CDLL(None).kill_switch_set(-1, 0, 0)
"""


def _listing(folder):
    found = {}
    for directory, folders, names in os.walk(folder):
        for path in (os.path.join(directory, name) for name in folders + names):
            info = os.lstat(path)
            found[path] = info.st_ino, info.st_size
    return found


def states_during(folder, setup, code, plain=False):
    """Runs code in `folder`, and returns copies of that before each step and at the end.

    Its TMPDIR is the subfolder "tmp". Drafts in a copy are locked by nobody, as after a kill.
    """
    (folder / "tmp").mkdir(exist_ok=True)
    preload = str(TEST_LIBRARIES / "kill_switch.so")
    with (folder.parent / "log").open("w+") as log:
        child = subprocess.Popen(
            [sys.executable, "-c", _RUN, textwrap.dedent(setup), code, str(int(plain))],
            cwd=folder,
            env={**os.environ, "LD_PRELOAD": preload, "TMPDIR": str(folder / "tmp")},
            stderr=log,
        )
        states, last, is_stopped = [], None, True
        while is_stopped:
            os.kill(child.pid, signal.SIGCONT)
            is_stopped = os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1])
            if last != (last := _listing(folder)):
                states.append(folder.with_name(f"{folder.name}{len(states):03d}"))
                subprocess.run(["cp", "-a", folder, states[-1]], check=True)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        assert child.returncode == 0, log.read()[-3000:]
    return states


def leftovers(folder):
    return [str(path) for path in folder.rglob(".ckpt-*")]


def assert_old_then_new(contents, old, new):
    kept = contents.count(old)
    assert 0 < kept < len(contents)
    assert contents == [old] * kept + [new] * (len(contents) - kept)

"""What importing does, each time in a new process."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tensorflow as tf

import tensorflow_ckpt_ops
import tfckpt
from support.environment import run_python

LIBRARIES = [
    Path(tensorflow_ckpt_ops.__file__).with_name("_ckpt_ops.so"),
    Path(tfckpt.__file__).with_name("_native.so"),
]


def test_numpy_face_needs_no_tensorflow_and_survives_a_fork(prefix):
    run_python(
        """
        import os, sys, numpy as np, tfckpt
        rows = tfckpt.open(sys.argv[1])["m"]
        ids = np.zeros(100_000, int)
        assert rows[ids].sum() == 600_000
        if os.fork() == 0:
            os._exit(int(rows[ids].sum() != 600_000))
        assert os.wait()[1] == 0
        assert "tensorflow" not in sys.modules and "TF_ENABLE_ONEDNN_OPTS" not in os.environ
        assert "libtensorflow_cc" not in open("/proc/self/maps").read()
        import tensorflow_ckpt_ops as ckpt
        assert ckpt.CheckpointReader(sys.argv[1]).read("step") == 7
        """,
        prefix,
        env={"PATH": ""},
    )


def test_reads_release_the_gil(tmp_path):
    # Without a switch interval, the other thread runs only if the read lets go of the GIL.
    run_python(
        """
        import sys, threading, numpy as np, safetensors.numpy, tfckpt
        safetensors.numpy.save_file({"x": np.zeros(1 << 22)}, sys.argv[1])
        array = tfckpt.open(sys.argv[1])["x"]
        array[0]
        sys.setswitchinterval(1000)
        go, ran = threading.Event(), []
        threading.Thread(target=lambda: ran.append(go.wait())).start()
        go.set()
        for _ in range(100):
            if not ran:
                array[:]
        assert ran
        """,
        tmp_path / "x.safetensors",
    )


@pytest.mark.parametrize("package", ["tfckpt", "tensorflow_ckpt_ops"])
@pytest.mark.parametrize(
    ("built", "expected"),
    [(None, ["make build"]), ("2.3.1", ["2.3.1", tf.__version__, "make install"])],
)
def test_unbuilt_or_mismatched(package, built, expected, tmp_path):
    for library in LIBRARIES:
        shutil.copytree(
            library.parent,
            tmp_path / library.parent.name,
            ignore=shutil.ignore_patterns("*.so", "built_against.txt", "tf_2_*"),
        )
        if built:
            (tmp_path / library.parent.name / library.name).write_text("loading this would fail")
    if built:
        (tmp_path / "tfckpt/built_against.txt").write_text(built)
    result = subprocess.run(
        [sys.executable, "-c", f"import {package}"], cwd=tmp_path, capture_output=True, text=True
    )
    message = result.stderr.splitlines()[-1]
    assert message.startswith("ImportError")
    assert all(part in message for part in expected)


def test_libraries_export_nothing_that_could_clash():
    exported = [
        subprocess.check_output(
            ["nm", "-D", "--defined-only", "-g", "-j", library], text=True
        ).split()
        for library in LIBRARIES
    ]
    assert exported == [["ckpt_mappings_1"], ["PyInit__native", "ckpt_mappings_1"]]


def test_threads_cannot_harm_the_process(prefix):
    run_python(
        """
        import contextlib, sys, threading, time, tfckpt
        array = tfckpt.open(sys.argv[1])["m"]
        chunks, seen = array.chunks(size=3), []
        def drain():
            while len(seen) < 40:
                with contextlib.suppress(ValueError, StopIteration):
                    seen.extend(next(chunks).tolist())
            while True:  # Still reading when the interpreter exits.
                array[:]
        for _ in range(4):
            threading.Thread(target=drain, daemon=True).start()
        while len(seen) < 40:
            time.sleep(0.01)
        assert sorted(seen) == list(range(40))
        """,
        prefix,
    )

"""Whatever happens to a writer, its destination holds the old contents or the new."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import TEST_LIBRARIES
from support.kills import assert_old_then_new, leftovers
from support.writers import write_v2

OLD, NEW = [1.0, 2.0], [3.0, 4.0]
FILES = ["c.data-00000-of-00001", "c.index"]

# Runs the writer once for each step, in a child that is signalled there, until one survives.
SIGNAL_EACH_STEP = """
import ctypes, itertools, os, shutil, sys
import tfckpt
from tfckpt.cli.main import main

code, signal, plain = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
tfckpt.open("new")
if "ckpt." in code:
    import tensorflow_ckpt_ops as ckpt
    stored = ckpt.CheckpointReader("new")["v"]
for step in itertools.count():
    out = shutil.copytree("old", f"step{step:02d}") + "/c"
    if os.fork() == 0:
        os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        ctypes.CDLL(None).kill_switch_set(step, signal, plain)
        try:
            exec(code)
        finally:
            os._exit(int(sys.exc_info()[0] is not None))
    if (status := os.waitstatus_to_exitcode(os.wait()[1])) != -signal:
        sys.exit(status)
"""


def signal_each_step(directory, code, number, plain=False):
    """The output's path after each run, and the steps of the last, which was not signalled."""
    write_v2(directory / "new", {"v": NEW})
    subprocess.run(
        [sys.executable, "-c", SIGNAL_EACH_STEP, code, str(number), str(int(plain))],
        cwd=directory,
        env={**os.environ, "LD_PRELOAD": str(TEST_LIBRARIES / "kill_switch.so")},
        check=True,
        capture_output=True,
        timeout=200,
    )
    steps = [
        line[5:] for line in (directory / "log").read_text().splitlines() if line[:5] == "step "
    ]
    return [path / "c" for path in sorted(directory.glob("step*"))], steps


def read_both_ways(prefix):
    ours = np.asarray(tfckpt.open(prefix)["v"]).tolist()
    assert tf.train.load_variable(str(prefix), "v").tolist() == ours
    return ours


EXTRACT = "main(['extract', 'new', 'v', '-o', out])"


@pytest.mark.parametrize(
    ("code", "shards", "plain"),
    [
        (EXTRACT, 1, False),
        (EXTRACT, 2, False),
        (EXTRACT, 1, True),
        ("ckpt.extract('new', 'v', out)", 1, False),
    ],
)
def test_a_checkpoint_survives_sigkill(code, shards, plain, tmp_path):
    write_v2(tmp_path / "old/c", {"v": OLD, "w": 0}, shards=shards)
    prefixes, steps = signal_each_step(tmp_path, code, signal.SIGKILL, plain)
    assert_old_then_new([read_both_ways(prefix) for prefix in prefixes], OLD, NEW)
    assert sorted(os.listdir(prefixes[-1].parent)) == FILES
    assert steps[:2] == ["fsync", "fsync"]
    assert all(steps[i + 1] == "fsync" for i, step in enumerate(steps) if step == "rename")
    for prefix in prefixes:
        ckpt.extract(tmp_path / "new", "v", prefix)
        assert read_both_ways(prefix) == NEW
        assert sorted(os.listdir(prefix.parent)) == FILES


CREATE = "with tfckpt.create(out + {!r}) as writer: writer['values'] = [[3.0, 4.0]]"


@pytest.mark.parametrize(
    ("code", "suffix"),
    [
        (CREATE.format(""), ""),
        (CREATE.format(".safetensors"), ".safetensors"),
        ("main(['pack', 'vectors.txt', '-o', out])", ""),
        ("main(['average', 'row', 'row', '-o', out])", ""),
        ("ckpt.MutableEmbedding.load('delta').save(out)", ""),
    ],
)
def test_the_other_writers_survive_sigkill(code, suffix, tmp_path):
    (tmp_path / "vectors.txt").write_text("word 3 4\n")
    write_v2(tmp_path / "row", {"values": [NEW]})
    (table := ckpt.MutableEmbedding(optimizer="sgd", dim=2)).assign([5], [NEW])
    table.save(tmp_path / "delta")
    ckpt.extract(write_v2(tmp_path / "first", {"values": [OLD]}), None, tmp_path / f"old/c{suffix}")
    prefixes, _ = signal_each_step(tmp_path, code, signal.SIGKILL)
    rows = [tfckpt.open(f"{path}{suffix}")["values"][0].tolist() for path in prefixes]
    assert_old_then_new(rows, OLD, NEW)
    for path in prefixes:
        ckpt.extract(tmp_path / "row", None, f"{path}{suffix}")
        assert not leftovers(path.parent)


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_polite_signal_leaves_no_other_file(number, plain, tmp_path):
    write_v2(tmp_path / "old/c", {"v": OLD})
    prefixes, _ = signal_each_step(tmp_path, EXTRACT, number, plain)
    assert len(prefixes) > 5
    for prefix in prefixes:
        assert read_both_ways(prefix) in (OLD, NEW)
        assert sorted(os.listdir(prefix.parent)) == FILES


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("main(['dump', 'new', 'v', '-o', out + '.npy'])", "c.npy"),
        ("main(['dump', 'new', 'v', '-o', out])", "c"),
        ("ckpt.write_text_literal(out, stored)", "c"),
    ],
)
def test_one_file_survives_sigkill(code, name, tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / name).write_bytes(b"old")
    outputs, steps = signal_each_step(tmp_path, code, signal.SIGKILL)
    files = [output.with_name(name) for output in outputs]
    assert_old_then_new([file.read_bytes() for file in files], b"old", files[-1].read_bytes())
    last = np.load(files[-1]) if name == "c.npy" else ckpt.read_text_literal(files[-1], tf.float64)
    assert np.array_equal(last, NEW)
    assert steps == ["fsync", "linkat", "rename", "fsync"]


def test_every_remote_request_may_fail(remote, tmp_path):
    write_v2(tmp_path / "new", {"v": NEW})
    contents, failed = [], True
    while failed:
        prefix = write_v2(tmp_path / "out/c", {"v": OLD})
        remote.reset()
        remote.fail(after=len(contents), times=10**6)
        try:
            ckpt.extract(tmp_path / "new", "v", remote.url("out/c"))
            failed = False
        except tf.errors.OpError:
            pass
        contents.append(read_both_ways(prefix))
    assert_old_then_new(contents, OLD, NEW)


def test_writers_and_readers_of_one_prefix(tmp_path):
    sources = [write_v2(tmp_path / f"s{n}", {"v": np.full(1000, n)}) for n in range(2)]
    ckpt.extract(sources[0], "v", out := tmp_path / "out/c")
    loop = "import json, sys; from tfckpt.cli.main import main\n" + (
        "sys.exit(sum(main(json.loads(sys.argv[1])) for _ in range(60)))"
    )

    def write(source):
        command = json.dumps(["extract", source, "v", "-o", str(out)])
        subprocess.run([sys.executable, "-c", loop, command], check=True, capture_output=True)

    seen = set()
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, source) for source in sources]
        while not all(writer.done() for writer in writers):
            seen.add(int(np.asarray(tfckpt.open(out)["v"]).sum()))
    assert [writer.result() for writer in writers] == [None, None]
    assert seen == {0, 1000}
    assert read_both_ways(out) in ([0] * 1000, [1] * 1000)
    assert sorted(os.listdir(out.parent)) == FILES

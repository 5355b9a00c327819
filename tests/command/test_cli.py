import os
import pty
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from support.writers import damage, write_safetensors, write_v2

COMMAND = [sys.executable, "-m", "tfckpt"]


def test_ls(cli, tmp_path):
    tf.train.Checkpoint(
        a=tf.Variable(np.zeros((300, 2)), name="dense/kernel"), b=tf.Variable(1, name="step")
    ).save(tmp_path / "c")
    assert cli("ls", tmp_path, "*/kernel") == (
        "a/.ATTRIBUTES/VARIABLE_VALUE\tdense/kernel\tfloat64\t[300, "
        "2]\t4.8 kB\n1 tensor, 600 elements, 4.8 kB\n"
    )
    report = cli("ls", tmp_path, "--json")
    assert {tensor["name"]: tensor["shape"] for tensor in report["tensors"]} == dict(
        tf.train.list_variables(str(tmp_path))
    )
    assert report["total"]["elements"] == 603


def test_show(cli, tmp_path, rng):
    value = rng.normal(size=(1500, 400))
    value[5, :3] = [np.nan, np.inf, np.nan]
    path = write_v2(
        tmp_path / "c",
        {
            "x": value,
            "huge": np.array([-1.7e308, 1.7e308, 1.7e308]),
            "i": np.int64([2**62, 2**62 + 1]),
        },
    )
    for text, index in [
        ("", ...),
        ("10:20,::2", np.s_[10:20, ::2]),
        ("-3:, -1", np.s_[-3:, -1]),
        ("[5, ..., None]", np.s_[5, ..., None]),
    ]:
        out, part = cli("show", path, "x", text), value[index]
        finite = part[np.isfinite(part)]
        assert np.array2string(part, 80) in out
        assert (
            f"min {finite.min()}  max {finite.max()}  mean "
            f"{finite.mean():.6g}  NaN {np.isnan(part).sum()}" in out
        )
        assert [
            int(line.split()[-1].replace(",", "")) for line in out.splitlines()[-10:]
        ] == np.histogram(finite)[0].tolist()
    assert "mean 5.66667e+307" in cli("show", path, "huge")
    assert f"max {2**62 + 1}" in cli("show", path, "i")
    assert "[0, 400]" in cli("show", path, "x", "3:3")


def test_dump(cli, prefix, matrix, tmp_path):
    ckpt.write_text_literal(tmp_path / "expected.txt", matrix)
    cli("dump", prefix, "m", "-o", tmp_path / "m.txt")
    assert (
        cli("dump", prefix, "m")
        == (tmp_path / "m.txt").read_text()
        == (tmp_path / "expected.txt").read_text()
    )
    for stored, saved in [
        (matrix, matrix),
        (matrix.astype(ml_dtypes.bfloat16), matrix),
        (np.int16(3), np.int16(3)),
    ]:
        cli("dump", write_safetensors(tmp_path / "s", {"x": stored}), "x", "-o", tmp_path / "x.npy")
        assert_same(np.load(tmp_path / "x.npy"), saved)


def test_dump_keeps_its_source_and_names_tell_the_truth(cli, matrix, tmp_path):
    tf.train.Checkpoint(m=tf.Variable(matrix)).save(tmp_path / "c")
    (tmp_path / "link.npy").symlink_to("c-1.index")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in [*before, tmp_path / "a.npz"]:
        cli("dump", tmp_path, "m", "-o", path, code=2)
    for path in before:
        with pytest.raises(tf.errors.InvalidArgumentError, match="being read"):
            ckpt.write_text_literal(path, ckpt.CheckpointReader(tmp_path)["m"])
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_extract(cli, prefix, matrix, tmp_path):
    cli("extract", prefix, "m", "step", "-o", tmp_path / "out", "--dtype", "float16")
    stock = tf.train.load_checkpoint(str(tmp_path / "out"))
    assert stock.get_variable_to_dtype_map() == {"m": tf.float16, "step": tf.float16}
    assert_same(stock.get_tensor("m"), matrix.astype(np.float16))


def test_verify(cli, tmp_path, matrix):
    path = write_v2(
        tmp_path / "c",
        {
            "a": matrix,
            "b": matrix + 0.5,
            "c": np.array([np.nan, np.inf, 1, -np.inf], ml_dtypes.bfloat16),
        },
    )
    assert cli("verify", path).startswith("OK: 3 tensors")
    assert cli("verify", path, "--finite", "--json", code=1)["non_finite"] == [
        {"name": "c", "nan": 1, "inf": 2, "first": [0]}
    ]
    damage(path, matrix)
    damage(path, matrix + 0.5)
    assert [item["name"] for item in cli("verify", path, "--json", code=1)["damaged"]] == ["a", "b"]
    assert "checksum" in cli("show", path, "a", code=1)
    assert "2 unreadable" in cli("diff", path, path, code=1)
    os.truncate(path + ".index", 10)
    assert "truncated" in cli("verify", path, "--json", code=1)["error"]


def test_diff(cli, tmp_path, matrix, words):
    same = {"same": np.array([np.nan, np.inf, 0.0])}
    a = write_v2(
        tmp_path / "a",
        {
            **same,
            "gone": 1,
            "shape": matrix,
            "near": matrix,
            "nan": np.ones(1),
            "int": np.int64(2**62),
            "text": words,
            "type": matrix,
        },
    )
    b = write_v2(
        tmp_path / "b",
        {
            **same,
            "new": 1,
            "shape": matrix.T,
            "near": matrix + 0.25,
            "nan": np.full(1, np.nan),
            "int": np.int64(2**62 + 1),
            "text": words[::-1],
            "type": matrix.astype(np.float16),
        },
    )
    report = cli("diff", a, b, "--json", code=1)
    assert [
        [item["name"] for item in report[kind]] for kind in ("added", "removed", "reshaped")
    ] == [["new"], ["gone"], ["shape"]]
    assert {
        item["name"]: (item["differing"], item["max_difference"]) for item in report["changed"]
    } == {"int": (1, 1), "nan": (1, None), "near": (40, 0.25), "text": (10, None), "type": (0, 0)}
    assert "largest difference 0.25" in cli("diff", a, b, code=1)
    assert [
        item["name"]
        for item in cli("diff", a, b, "--atol=0.25", "--rtol=1e-9", "--json", code=1)["changed"]
    ] == ["nan", "text"]
    assert cli(
        "diff",
        write_v2(tmp_path / "m", {"m": matrix}),
        write_safetensors(tmp_path / "m", {"m": matrix}),
    ).startswith("No differences")


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "frobnicate",
        "ls",
        "ls {}-absent",
        "show {} absent",
        "show {} m 10",
        "show {} m ::0",
        "show {} m 1,,2",
        "show {} m print(1)",
        "dump {} words",
        "dump {} words -o {}.npy",
        "dump {} m -o {}/no/x",
        "extract {} m",
        "extract {} m -o {}2/",
        "extract {} m -o {}2 --dtype real",
        "extract {} words -o {}2 --dtype int8",
        "diff {} {} --atol nan",
    ],
)
def test_bad_calls(cli, arguments, prefix):
    assert cli(*arguments.replace("{}", prefix).split(), code=2).startswith("tfckpt: ")


def test_a_process_is_quiet_and_a_closed_pipe_too(tmp_path):
    path = write_v2(tmp_path / "c", {"x": np.arange(500_000)})
    with subprocess.Popen(
        [*COMMAND, "dump", path, "x"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, env={}
    ) as process:
        assert process.stdout.readline() == b"s64[500000]\n"
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    "command", [["ls"], ["show", "[red]x\x1b[2J\x9b:smile:"], ["show", "absent"]]
)
def test_a_terminal_gets_names_as_text(command, tmp_path):
    name = "[red]x\x1b[2J\x9b:smile:"
    path = write_v2(tmp_path / "c", {name: np.array([name.encode() + b"\xff"], object)})
    reading, writing = pty.openpty()
    subprocess.run(
        [*COMMAND, command[0], path, *command[1:]],
        stdout=writing,
        stderr=writing,
        env={"TERM": "xterm", "COLUMNS": "200"},
        timeout=60,
    )
    out = os.read(reading, 1 << 16).decode()
    os.close(reading)
    os.close(writing)
    assert "[red]x\\" in out
    assert ":smile:" in out
    assert "\x1b[2J" not in out
    assert "\x9b" not in out


def test_show_keeps_strings_whole_and_apart(cli, tmp_path):
    strings = np.array([b'a" "b', b"\\x00", b"\0", ("x" + "é" * 300).encode()], object)
    shown = cli("show", write_v2(tmp_path / "c", {"s": strings}), "s")
    assert r'"a\" \"b" "\\x00" "\x00"' in shown
    assert f'"x{"é" * 199}"...' in shown


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_closed_streams(closed, prefix, tmp_path):
    def run(*arguments):
        command = ["sh", "-c", f'"$@" {closed}', "sh", *COMMAND, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in result.stderr
        return result.returncode

    assert run("verify", prefix) == run("extract", prefix, "m", "-o", tmp_path / "out") == 0
    assert run("verify", tmp_path / "out") == 0
    assert run("ls", tmp_path / "absent") == 2
    assert run("dump", prefix, "m") == (0 if closed == "2>&-" else 2)

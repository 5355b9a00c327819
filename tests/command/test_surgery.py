"""extract and average, with tf.train.Checkpoint as the oracle; and verify over a run."""

import os
import pty
import shlex
import subprocess
import sys

import keras
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.values import assert_same
from support.writers import damage, write_v2
from tfckpt.cli.main import _parser, main

VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def training(seed):
    layers = [keras.layers.Dense(2, name=name, kernel_initializer="uniform") for name in "ab"]
    model = keras.Sequential([keras.Input([2]), *layers], name="net")
    model.compile("adam", "mse")
    model.fit(np.ones((2, 2)) * seed, np.ones((2, 2)), verbose=0)
    return tf.train.Checkpoint(
        model=model, optimizer=model.optimizer, step=tf.Variable(123456 * seed)
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    state = training(1)
    return state, state.write(tmp_path_factory.mktemp("run") / "c")


@pytest.mark.parametrize(
    "options",
    [[], ["--without-optimizer"], ["--rename", "step=count", "--rename", "optimizer/=o/"]],
)
def test_the_result_restores(options, run, cli, tmp_path):
    (old, path), new = run, training(2)
    cli("extract", path, *options, "-o", tmp_path / "out")
    new.read(str(tmp_path / "out")).expect_partial()
    for found, expected in zip(new.model.weights, old.model.weights, strict=True):
        assert_same(found.numpy(), expected.numpy())
    assert new.step == 123456
    moments = [state.optimizer.variables[2].numpy().tolist() for state in (old, new)]
    assert (moments[0] == moments[1]) == ("--without-optimizer" not in options)
    if options == ["--without-optimizer"]:
        names = {array.variable_name for array in tfckpt.open(tmp_path / "out").values()}
        assert names == {None, "Variable", *(weight.path for weight in old.model.weights)}


def test_globs_and_exclusions_prune_the_graph(run, tmp_path):
    (old, path), new = run, training(2)
    bias = new.model.layers[0].bias.numpy()
    ckpt.extract(path, ["net/a/*"], out := str(tmp_path / "out"), exclude="*bias")
    assert len(tfckpt.open(out)) == 2
    new.read(out).assert_nontrivial_match().expect_partial()
    assert_same(new.model.layers[0].kernel.numpy(), old.model.layers[0].kernel.numpy())
    assert_same(new.model.layers[0].bias.numpy(), bias)
    for names, exclude in [(["nothing*"], ()), (None, ["nothing*"])]:
        with pytest.raises(tf.errors.NotFoundError, match="nothing"):
            ckpt.extract(path, names, out, exclude=exclude)


def test_slots_and_tables(cli, tmp_path):
    def state(value):
        table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, 0)
        table.insert(1, value)
        return tf.train.Checkpoint(v=tf.Variable([float(value)]), table=table)

    (old := state(5)).opt = tf.compat.v1.train.AdamOptimizer()
    old.opt.apply_gradients([(tf.zeros(1), old.v)])
    cli("extract", old.write(tmp_path / "c"), "--without-optimizer", "-o", tmp_path / "out")
    (new := state(0)).read(str(tmp_path / "out")).assert_consumed()
    assert (new.v, new.table.lookup(1)) == ([5], 5)
    tf1 = write_v2(tmp_path / "tf1", {"w": 1.0, "w/Adam": 1.0, "w/Adam_1": 1.0, "beta1_power": 1.0})
    ckpt.extract(tf1, None, tmp_path / "out", without_optimizer=True)
    assert list(tfckpt.open(tmp_path / "out")) == ["w"]


def test_a_float_dtype_leaves_integers_alone(run, cli, tmp_path):
    cli(
        "extract",
        run[1],
        "--without-optimizer",
        "--dtype",
        "float16",
        "-o",
        tmp_path / "o.safetensors",
    )
    stored = safetensors.numpy.load_file(tmp_path / "o.safetensors")
    assert_same(stored.pop("step" + VALUE), np.int32(123456))
    assert [value.dtype for value in stored.values()] == [np.float16] * 4


def test_average(cli, rng, tmp_path):
    steps = [
        {
            "m": np.float32(rng.normal(size=(70_000, 5))),
            "half": np.float16([60000, i, np.inf]),
            "same": np.float64(0.1),
            "step": np.int64(i),
            "keys": np.array([b"k"] * i, object),
        }
        for i in range(3)
    ]
    paths = [write_v2(tmp_path / f"c{i}", step) for i, step in enumerate(steps)]
    cli("average", *paths, "-o", tmp_path / "mean")
    mean = tf.train.load_checkpoint(str(tmp_path / "mean")).get_tensor
    np.testing.assert_allclose(
        mean("m"), np.mean([step["m"] for step in steps], 0, float), 1e-7, 1e-12
    )
    assert_same(mean("half"), np.float16([60000, 1, np.inf]))
    assert (mean("same"), mean("step"), len(mean("keys"))) == (0.1, 2, 2)
    other = write_v2(tmp_path / "other", {**steps[0], "m": np.zeros(3, np.float32)})
    assert "'m'" in cli("average", other, paths[0], "-o", tmp_path / "mean", code=2)
    damage(paths[1], steps[1]["m"])
    assert "checksum" in cli("average", *paths, "-o", tmp_path / "mean", code=1)


def test_verify_a_whole_run(cli, tmp_path):
    variable = tf.Variable(np.zeros((3, 4)), name="tower/kernel")
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(v=variable), tmp_path, None)
    good = manager.save(9)
    variable[2, 1].assign(np.nan)
    bad = manager.save(10)
    lines = cli("verify", tmp_path, "--all-steps", "--finite", code=1).splitlines()
    assert "ckpt-9.index: OK" in lines[0]
    assert lines[1].endswith("1 NaN, 0 Inf, first at [2, 1]\ttower/kernel")
    report = cli("verify", good, bad, tmp_path / "absent", "--json", code=2)
    assert [item["ok"] for item in report["checkpoints"]] == [True, True, False]
    assert "\ttower/kernel\n" in cli("diff", good, bad, code=1)


def test_ls_is_readable_at_100_columns(tmp_path):
    key, name = (
        "model/encoder/layer_with_weights-12/attention/kernel",
        "bert/encoder/layer_12/attention/self/query/kernel",
    )
    holder = variable = tf.Variable(np.zeros((768, 768), np.float32), name=name)
    for part in reversed(key.split("/")):
        holder = tf.train.Checkpoint(**{part: holder})
    command = [sys.executable, "-m", "tfckpt", "ls", holder.write(tmp_path / "c")]
    ours, theirs = pty.openpty()
    subprocess.run(command, stdout=theirs, env={**os.environ, "COLUMNS": "100"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    assert (key in shown, name in shown, str(variable.shape.as_list()) in shown) == (True,) * 3


def test_each_help_has_an_example_that_parses():
    for name, command in _parser()._subparsers._group_actions[0].choices.items():
        example = shlex.split(command.format_help().splitlines()[-1])
        assert example[:2] == ["tfckpt", name]
        _parser().parse_args(example[1:])


def test_a_checkpoints_repr_lists_its_tensors(prefix):
    checkpoint = tfckpt.open(prefix)
    assert "'m': float32[10, 4]" in repr(checkpoint)
    checkpoint.close()
    assert "closed" in repr(checkpoint)


def test_average_keeps_each_row_with_its_key(cli, tmp_path):
    texts = {"a": "x 1 2\ny 3 4", "b": "x 3 4\ny 5 8", "swapped": "y 3 4\nx 1 2"}
    for name, text in texts.items():
        (tmp_path / "v.txt").write_text(text)
        cli("pack", tmp_path / "v.txt", "-o", tmp_path / name)
    cli("average", tmp_path / "a", tmp_path / "b", "-o", mean := tmp_path / "mean")
    assert tfckpt.open_table(mean)["y"].tolist() == [4, 6]
    assert "other keys" in cli("average", tmp_path / "a", tmp_path / "swapped", "-o", mean, code=2)


def test_average_warns_of_other_words_beside_a_matrix(tmp_path, capfd):
    paths = [write_v2(tmp_path / w, {"m": np.ones((2, 2)), "words": list(w)}) for w in ("xy", "yx")]
    assert main(["average", *paths, "-o", f"{tmp_path}/mean"]) == 0
    assert "differ in 'words'" in capfd.readouterr().err


def test_average_of_keras_files(cli, tmp_path):
    def save(file, words, **values):
        ids = keras.layers.StringLookup(vocabulary=words)(tokens := keras.Input([], dtype="string"))
        rows = [
            keras.layers.Embedding(3, 1, keras.initializers.Constant(v), name=n)(ids)
            for n, v in values.items()
        ]
        (model := keras.Model(tokens, rows)).save(tmp_path / f"{file}.keras")
        return model

    def average(other, code):
        return cli(
            "average",
            tmp_path / "a.keras",
            tmp_path / f"{other}.keras",
            "-o",
            tmp_path / "mean",
            code=code,
        )

    model = save("a", ["x", "y"], user=1, item=2)
    save("b", ["x", "y"], user=3, item=6)
    save("swapped", ["x", "y"], item=2, user=1)
    save("words", ["y", "x"], user=1, item=2)
    assert "order their layers differently" in average("swapped", 2)
    assert "other vocabularies" in average("words", 2)
    average("b", 0)
    ckpt.assign_variables(tmp_path / "mean", model)
    assert np.ravel(model(tf.constant(["x"]))).tolist() == [2, 4]


@pytest.mark.parametrize("name", ["v.txt", "x.npz", "x.h5", "x.keras", "x.index"])
def test_a_prefix_that_looks_like_a_file(name, cli, tmp_path):
    (vectors := tmp_path / "v.txt").write_text("x 1 2")
    assert "names a file" in cli("pack", vectors, "-o", tmp_path / name, code=2)
    with pytest.raises(ValueError, match="names a file"), tfckpt.create(tmp_path / name):
        pass
    assert os.listdir(tmp_path) == ["v.txt"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="names a file"):
        ckpt.extract(write_v2(tmp_path / "c", {"m": [1]}), None, tmp_path / name)

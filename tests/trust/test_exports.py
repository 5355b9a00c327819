"""An export keeps other files, appears whole, and holds one version of each layer."""

import gc
import shutil
import subprocess
import sys
import tempfile
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import tensorflow_ckpt_ops as ckpt
from support.environment import holds_on
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

WORDS = np.array([b"w3"], object)


def model_of(*parts, dtype="int64"):
    return keras.Sequential([keras.Input([], dtype=dtype, name="ids"), *parts])


@pytest.fixture
def model(prefix):
    return model_of(CheckpointEmbedding(prefix, "m", keys="words"), dtype="string")


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


def test_other_files_stay_and_our_old_ones_go(model, matrix, tmp_path):
    model.export(out := tmp_path / "run", verbose=False)
    mine = {"notes.txt", "assets/labels.txt", "assets.extra/warmup", "logs/1/events"}
    for name in mine:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(name)
    for mapped_at in (out, out, None):
        ckpt.export_stock(model, out, mapped_at=mapped_at)
        assert_same((_kept := tf.saved_model.load(out)).serve(WORDS), matrix[[3]])
    ckpt.export_stock(model, tmp_path / "fresh")
    assert all((out / name).read_text() == name for name in mine)
    assert len(files_in(out) - mine) == len(files_in(tmp_path / "fresh"))


def test_a_mount_point(prefix, tmp_path):
    (out := tmp_path / "out").mkdir()
    mounted = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', out]
    if subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("this process may not make a mount namespace")
    code = f"""if True:
        import keras, tensorflow as tf, tensorflow_ckpt_ops as ckpt
        layer = ckpt.layers.CheckpointEmbedding({prefix!r}, "m")
        model = keras.Sequential([keras.Input([], dtype="int64"), layer])
        for _ in range(2):
            ckpt.export_stock(model, {str(out)!r})
        assert (kept := tf.saved_model.load({str(out)!r})).serve([1])[0, 0] == 4
    """
    subprocess.run([*mounted, sys.executable, "-c", code], check=True)


def test_an_object_store_gets_the_graph_last(model, matrix, remote, tmp_path):
    for renames in range(100):
        remote.reset()
        remote.fail("rename", f"out/{renames}/", after=renames, times=10**6)
        try:
            ckpt.export_stock(model, remote.url(f"out/{renames}"))
            break
        except OSError:
            assert not (tmp_path / f"out/{renames}/saved_model.pb").exists()
    assert 2 < renames < 99
    loaded = tf.saved_model.load(tmp_path / f"out/{renames}")
    assert_same(loaded.serve(WORDS), matrix[[3]])


@pytest.mark.parametrize("how", ["export_stock", "export", "save"])
def test_a_reload_waits_for_an_export(how, rng, tmp_path):
    for version in "ab":
        keys = rng.permutation(500)
        rows = tf.lookup.KeyValueTensorInitializer(keys, keys[:, None].astype("float32"))
        ckpt.pack(rows, tmp_path / version)
    model, done = model_of(layer := CheckpointEmbedding(tmp_path / "a")), threading.Event()

    def reload():
        while not done.wait(0.002):
            layer.reload(tmp_path / "ab"[rng.integers(2)])

    (thread := threading.Thread(target=reload)).start()
    paths = [tmp_path / f"{number}{'.keras' * (how == 'save')}" for number in range(5)]
    try:
        for path in paths:
            ckpt.export_stock(model, path) if how == "export_stock" else getattr(model, how)(path)
    finally:
        done.set()
        thread.join()
    for path in paths:
        loaded = keras.models.load_model(path) if how == "save" else tf.saved_model.load(path)
        assert getattr(loaded, "serve", loaded)(np.arange(500))[:, 0].numpy().tolist() == [
            *range(500)
        ]


@pytest.mark.parametrize("kind", [CheckpointEmbedding, VocabularyLookup])
def test_a_reload_lets_go_of_the_old_files(kind, tmp_path):
    for version in ("old", "new"):
        ckpt.pack(tf.lookup.KeyValueTensorInitializer(["a"], [[1.0]]), tmp_path / version)
    gc.disable()
    try:
        layer = kind(tmp_path / "new", keys="keys")
        for version in ("old", "new"):
            layer.reload(tmp_path / version)
            layer(tf.constant(["a"]))
        assert holds_on(tmp_path / "old") == 0
    finally:
        gc.enable()


def nodes_that_run(directory, config):
    v1 = tf.compat.v1
    with v1.Session(graph=tf.Graph(), config=config) as session:
        signature = v1.saved_model.load(session, ["serve"], str(directory)).signature_def["serve"]
        request = signature.outputs["output_0"].name, {signature.inputs["ids"].name: [1]}
        session.run(
            *request, v1.RunOptions(output_partition_graphs=True), trace := v1.RunMetadata()
        )
    return {node.name: node for graph in trace.partition_graphs for node in graph.node}


@pytest.fixture
def mapped(prefix, tmp_path):
    model = model_of(CheckpointEmbedding(prefix, "m"), keras.layers.Dense(8), keras.layers.Dense(8))
    ckpt.export_stock(model, tmp_path / "e", mapped_at=tmp_path / "e")
    return tmp_path / "e"


def test_a_mapped_table_is_gathered_where_it_lies(mapped):
    """CPU:0 plays the accelerator, and what the export pins to the host moves to CPU:1."""
    saved = saved_model_pb2.SavedModel.FromString((mapped / "saved_model.pb").read_bytes())
    graph = saved.meta_graphs[0].graph_def
    for node in [*graph.node, *(n for f in graph.library.function for n in f.node_def)]:
        node.device = node.device and "/device:CPU:1"
    (mapped / "saved_model.pb").write_bytes(saved.SerializeToString())
    config = tf.compat.v1.ConfigProto(device_count={"CPU": 2}, allow_soft_placement=True)
    nodes = nodes_that_run(mapped, config)
    (gather,) = [node for node in nodes.values() if node.op == "GatherV2"]
    assert (nodes[gather.input[0]].op, gather.device[-5:]) == ("ReadVariableOp", "CPU:1")


def test_the_pass_for_bfloat16_leaves_a_mapped_table_alone(mapped):
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.auto_mixed_precision_onednn_bfloat16 = 1
    nodes = nodes_that_run(mapped, config)
    (gather,) = [node for node in nodes.values() if node.op == "GatherV2"]
    assert (nodes[gather.input[0]].op, gather.attr["Tparams"].type) == ("ReadVariableOp", tf.int32)


def test_a_subfolder_on_another_file_system(model, matrix, tmp_path):
    ckpt.export_stock(model, out := tmp_path / "e")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        (out / "variables").symlink_to(shutil.move(out / "variables", other))
        with pytest.raises(ValueError, match="another file system"):
            ckpt.export_stock(model, out)
        assert_same((_kept := tf.saved_model.load(out)).serve(WORDS), matrix[[3]])
    assert not list(out.glob(".ckpt*"))

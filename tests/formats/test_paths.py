"""Every way to name a checkpoint."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support.faces import both_faces
from support.writers import write_safetensors, write_v1, write_v2

pytestmark = both_faces


def marked(number):
    return {"a": np.int32(number), "b": np.int32([number])}


def mark_at(face, path):
    reader = face.open(path)
    assert face.read(reader, "b")[0] == face.read(reader, "a")
    return int(face.read(reader, "a"))


def write_state(directory, path, ending="\n", start=""):
    (directory / "checkpoint").write_bytes(
        (
            f'{start}model_checkpoint_path: "{path}"{ending}all_model_checkpoint_paths: "x"{ending}'
        ).encode()
    )


@pytest.mark.parametrize("folder", ["plain", "run[1]", "with space é 日本", "st*r?"])
def test_forms_of_each_format(face, folder, tmp_path):
    v2, v1, single, hub = (tmp_path / kind / folder for kind in "abcd")
    write_v2(v2 / "model", marked(1), shards=2)
    write_v1(v1 / "model", marked(2), shards=2)
    write_v1(single / "model.ckpt", marked(3))
    write_safetensors(hub / "model", marked(4), shards=2)
    forms = {
        1: (v2, ["model", "model/", "model.index", "model.data-00001-of-00002"]),
        2: (
            v1,
            [
                "model",
                "model-?????-of-00002",
                "model-?????-of-?????",
                "model-*",
                "model-00001-of-00002",
            ],
        ),
        3: (single, ["model.ckpt"]),
        4: (hub, ["model.safetensors.index.json"]),
    }
    for mark, (directory, names) in forms.items():
        for path in [
            directory,
            f"{directory}/",
            f"file://{directory}",
            *(f"{directory}/{name}" for name in names),
        ]:
            assert mark_at(face, path) == mark, path


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("é-2", {}),
        ("\\303\\251-2", {"ending": "\r\n"}),
        ("/another/machine/é-2", {"start": "\ufeff# a comment\n"}),
        ("C:\\\\Users\\\\me\\\\é-2", {"ending": "\r\n"}),
        ("C:\\new\\é-2", {}),
        ("./runs/é-2", {}),
    ],
)
def test_state_files(face, written, options, tmp_path):
    for step in (1, 2, 3):
        write_v2(tmp_path / f"é-{step}", marked(step))
    write_state(tmp_path, written, **options)
    assert mark_at(face, tmp_path) == mark_at(face, tmp_path / "checkpoint") == 2


def test_a_copied_directory_serves_its_own_files(face, tmp_path):
    write_state(tmp_path, write_v2(tmp_path / "original/model", marked(1)))
    assert mark_at(face, tmp_path) == 1
    write_v2(tmp_path / "model", marked(2))
    write_state(tmp_path, "/gone/model")
    shutil.copytree(tmp_path / "original", tmp_path / "copy")
    write_state(tmp_path / "copy", tmp_path / "model")
    assert mark_at(face, tmp_path / "copy") == 1


def test_a_stale_state_file_never_picks_another_step(face, tmp_path):
    write_v2(tmp_path / "step-1", marked(1))
    write_state(tmp_path, "step-2")
    with pytest.raises(face.missing_file, match="step-2.*step-1"):
        face.open(tmp_path)
    (tmp_path / "checkpoint").write_text("nonsense")
    with pytest.raises(face.data_loss, match="model_checkpoint_path"):
        face.open(tmp_path)


def test_saved_model_with_and_without_its_graph(face, tmp_path):
    tf.saved_model.save(tf.train.Checkpoint(a=tf.Variable(5), b=tf.Variable([5])), str(tmp_path))
    assert mark_at(face, tmp_path / "saved_model.pb") == 5
    (tmp_path / "saved_model.pb").unlink()
    assert mark_at(face, tmp_path) == mark_at(face, tmp_path / "variables") == 5


def test_prefixes_with_awkward_names(face, tmp_path):
    write_v2(tmp_path / "one/checkpoint", marked(1))
    assert mark_at(face, tmp_path / "one") == mark_at(face, tmp_path / "one/checkpoint") == 1
    write_state(tmp_path / "one", "checkpoint")
    assert mark_at(face, tmp_path / "one") == mark_at(face, tmp_path / "one/checkpoint") == 1
    write_v2(f"{tmp_path}/two/", marked(2))
    assert mark_at(face, f"{tmp_path}/two/") == mark_at(face, tmp_path / "two") == 2
    os.rename(tmp_path / "two", raw := os.fsencode(tmp_path) + b"/\xff")
    assert mark_at(face, raw) == 2
    with pytest.raises(face.missing_file, match=r"\\xff"):
        face.open(raw + b"/absent")


def test_stale_shards_are_ignored(face, tmp_path):
    write_v2(tmp_path / "model", marked(1), shards=2)
    write_v2(tmp_path / "model", marked(2))
    assert mark_at(face, tmp_path) == mark_at(face, tmp_path / "model") == 2


def test_a_real_choice_lists_the_candidates(face, tmp_path):
    write_v2(tmp_path / "first", marked(1))
    write_safetensors(tmp_path / "second", marked(2))
    write_v1(tmp_path / "third", marked(3))
    with pytest.raises(face.bad_argument, match="first.*second.*third"):
        face.open(tmp_path)
    write_v2(tmp_path / "first/inner", marked(4))
    with pytest.raises(face.bad_argument, match="both a prefix and a directory"):
        face.open(tmp_path / "first")


def test_hugging_face_cache(face, tmp_path):
    snapshot, blobs = tmp_path / "snapshots/abc", tmp_path / "blobs"
    write_safetensors(snapshot / "model", marked(6), shards=2)
    blobs.mkdir()
    for i, file in enumerate(sorted(snapshot.iterdir())):
        file.rename(blobs / f"{i}")
        file.symlink_to(f"../../blobs/{i}")
    assert mark_at(face, snapshot) == 6
    assert list(face.open(blobs / "0")) == ["a"]


def test_relative_path_survives_chdir(face, tmp_path, monkeypatch):
    write_v2(tmp_path / "model", marked(1))
    monkeypatch.chdir(tmp_path)
    reader = face.open("model", mmap=False)
    monkeypatch.chdir("/")
    assert face.read(reader, "a") == 1


def test_what_is_not_there(face, prefix, tmp_path):
    with pytest.raises(face.missing_file, match="modl.*holds.*model"):
        face.open(prefix.replace("model", "modl"))
    with pytest.raises(face.missing_file, match="holds no checkpoint"):
        face.open(tmp_path)
    Path(prefix + ".index").unlink()
    with pytest.raises(face.missing_file, match="data shard"):
        face.open(prefix + ".data-00000-of-00001")
    os.mkfifo(tmp_path / "pipe")
    for path in ("", "a\0b", tmp_path / "pipe"):
        with pytest.raises(face.bad_argument):
            face.open(path)

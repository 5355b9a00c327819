"""An index as a part of a packed table: made, kept, replaced and damaged."""

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.environment import peak_private_bytes
from support.faces import both_faces
from support.searching import Subject, clustered, one_at_a_time
from support.writers import damage, data_file, write_npy, write_v2
from tfckpt.cli.main import main

PARTS = "_PACKED_TABLE/search/"


def pack(values, prefix, **options):
    ckpt.pack(ckpt.CheckpointReader(write_npy(prefix, values)).tensor(), prefix, **options)
    return prefix


def stored(prefix):
    reader = tf.train.load_checkpoint(str(prefix))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def has_index(prefix):
    return PARTS + "blocks" in stored(prefix)


def test_a_seed_fixes_the_file_in_python_and_in_the_command(tmp_path, rng, capfd):
    values, queries = clustered(rng, 5000, 130)
    first = data_file(pack(values, tmp_path / "a", index="l2", sample_queries=queries, seed=3))
    files = [write_npy(tmp_path / name, x) for name, x in [("v", values), ("q", queries)]]
    for seed in (3, 4):
        options = f"--index l2 --sample-queries {files[1]} --seed {seed} -o {tmp_path / 'b'}"
        assert main(["pack", files[0], *options.split()]) == 0
        assert (data_file(tmp_path / "b").read_bytes() == first.read_bytes()) == (seed == 3)
    assert "with an index for l2" in capfd.readouterr().out
    assert list(tfckpt.open(tmp_path / "b")) == ["values"]


def test_bad_requests_write_nothing(tmp_path):
    ones, bad = np.ones((9, 4), np.float32), tf.errors.InvalidArgumentError
    for values, options, error, message in [
        (ones, {"index": "ip"}, ValueError, "index must be"),
        (ones, {"sample_queries": ones}, ValueError, "pass its metric"),
        (ones, {"index": "dot", "sample_queries": ones[:, :3]}, bad, r"rows of shape \[4\]"),
        (ones, {"index": "dot", "sample_queries": ones * np.nan}, bad, "no sample query is finite"),
        (np.ones((2, 4097), np.float32), {"index": "dot"}, bad, "rows of 4096 values"),
        (np.complex64(ones), {"index": "dot"}, bad, "real numbers"),
    ]:
        with pytest.raises(error, match=message):
            pack(values, tmp_path / "p", **options)
        assert [path.name for path in tmp_path.iterdir()] == ["p.npy"]


def test_an_index_stays_only_with_the_values_that_it_was_made_for(tmp_path, rng):
    rows = ckpt.CheckpointReader(pack(clustered(rng, 900, 8)[0], tmp_path / "a", index="dot"))
    ckpt.pack(rows["values"], tmp_path / "same")
    ckpt.pack(rows["values"], tmp_path / "smaller", quantize="int8")
    (table := ckpt.MutableEmbedding(rows["values"], optimizer="sgd")).assign([1], np.ones((1, 8)))
    ckpt.pack(table, tmp_path / "changed")
    ckpt.pack(table, tmp_path / "again", index="dot")
    kept = [has_index(tmp_path / name) for name in ("same", "smaller", "changed", "again")]
    assert kept == [True, False, False, True]


def test_a_reload_and_a_saved_model_take_the_index_along(tmp_path, rng):
    (old, _), (new, queries) = (clustered(rng, count, 64) for count in (20_000, 30_000))
    module = tf.Module()
    module.rows = rows = ckpt.CheckpointReader(pack(old, tmp_path / "p", index="dot"))["values"]
    module.rows.top_k(queries[0], 10, recall=0.5)
    expected = tfckpt.open(pack(new, tmp_path / "p", index="dot"))["values"]
    expected = one_at_a_time(expected, queries, 10, "dot", recall=0.5)
    assert 0.48 <= Subject(None, list(range(30_000)), new).compare(expected, queries, 10, "dot") < 1
    rows.reload()
    module.find = tf.function(lambda x: rows.top_k(x, 10, recall=0.5)[1], [tf.TensorSpec([64])])
    tf.saved_model.save(module, str(tmp_path / "saved"))
    for find in (module.find, tf.saved_model.load(str(tmp_path / "saved")).find):
        np.testing.assert_array_equal([find(query) for query in queries], expected[1])


@both_faces
@pytest.mark.parametrize("part", ["centres", "weights", "ends", "blocks", "calibration"])
def test_a_flipped_bit_is_an_error(face, part, tmp_path, rng):
    values, queries = clustered(rng, 20_000, 64)
    damage(prefix := pack(values, tmp_path / "p", index="dot"), stored(prefix)[PARTS + part])
    array = face.open(prefix)["values"]
    with pytest.raises(face.data_loss):
        array.top_k(queries[0], 10, recall=0.5)
    assert np.asarray(array.top_k(queries[0], 1)[1]) == np.argmax(values @ queries[0])


def test_a_later_version_says_so(tmp_path, rng):
    tensors = stored(pack(clustered(rng, 300, 8)[0], tmp_path / "p", index="dot"))
    tensors[PARTS + "header"][0] = 2
    array = tfckpt.open(write_v2(tmp_path / "later", tensors))["values"]
    with pytest.raises(ValueError, match=r"search index of version 2.*upgrade"):
        array.top_k(np.ones(8), 1, recall=0.9)


def test_no_index_gives_a_wrong_score_a_crash_or_a_hang(tmp_path, rng):
    values, queries = clustered(rng, 12_000, 64, 3)
    values[5] = np.nan
    tensors, outcomes = stored(pack(values, tmp_path / "p", index="l2")), set()
    for name in sorted(name for name in tensors if name.startswith(PARTS)) * 8:
        changed = np.array(tensors[name])
        places = changed.reshape(-1).view(np.uint8)
        count = rng.choice([1, places.size // 9 + 1, places.size])
        places[rng.integers(places.size, size=count)] = rng.choice([0, 127, 128, 255], count)
        changed = changed[: len(changed) - (rng.random() < 0.1)]
        array = tfckpt.open(write_v2(tmp_path / "d", tensors | {name: changed}))["values"]
        try:
            scores, rows = one_at_a_time(array, queries, 5, "l2", recall=0.8)
        except (tfckpt.DataLossError, ValueError) as error:
            outcomes.add("refused" if "search index" in str(error) else str(error))
        else:
            outcomes.add("answered")
            exact = ((values[rows] - queries[:, None]) ** 2).sum(2)
            np.testing.assert_allclose(scores[rows >= 0], exact[rows >= 0], 1e-4)
    assert outcomes == {"refused", "answered"}


def test_building_and_opening_hold_no_rows(tmp_path, rng):
    block, queries = clustered(rng, 50_000, 256)
    with tfckpt.create(tmp_path / "large") as out:
        out.write("m", (300_000, 256), np.float32, (np.roll(block, i, 1) for i in range(6)))
    rows = ckpt.CheckpointReader(tmp_path / "large")["m"]
    with peak_private_bytes() as building:
        ckpt.pack(rows, tmp_path / "p", index="cosine", sample_queries=queries)
    with peak_private_bytes() as searching:
        one_at_a_time(tfckpt.open(tmp_path / "p")["values"], queries, 10, "cosine", recall=0.9)
    assert max(building) < 200e6
    assert max(searching) < 5e6

"""`exclude`, `allow` and `bias`, with NumPy as the oracle."""

import itertools
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
import tfckpt
from support.faces import both_faces
from support.searching import METRICS, SUBJECTS, Subject, all_scores, plain, subject
from support.stock_server import served
from support.tensors import KINDS, stored_matrix
from support.writers import write_v2


def filters_for(rows, queries, metric, rng):
    """Each mixture of the filters, with unknown keys in them."""
    unknown = ["?"] if rows.missing == "" else [-5, 10**12]
    best = np.argsort(all_scores(rows.values, queries, metric) * (1 if metric == "l2" else -1))
    seen = [[rows.keys[i] for i in each[: n % 7]] + unknown for n, each in enumerate(best, 3)]
    seen[0] += [rows.keys[0]] * (len(seen) > 1)
    count = len(rows.keys)
    lists = [[rows.keys[i] for i in rng.integers(count, size=n)] + unknown for n in (2, 90, count)]
    biases = [None, rng.normal(0, 3, count)][: 1 + (metric == "dot")]
    for mixture in itertools.product([None, seen], [None, *lists, rng.random(count) < 0.4], biases):
        yield dict(zip(["exclude", "allow", "bias"], mixture, strict=True))


def check_every_filter(rows, rng):
    for metric, count in itertools.product(METRICS, [2, 19]):
        queries = rng.normal(size=(count, rows.values.shape[1])).astype(np.float32)
        for filters in filters_for(rows, queries, metric, rng):
            found = rows.searched.top_k(queries, 6, metric, **filters)
            assert rows.compare(found, queries, 6, metric, **filters) == 1


@pytest.mark.parametrize("kind", SUBJECTS)
def test_everything_that_searches(kind, tmp_path, rng):
    check_every_filter(subject(kind, rng.normal(size=(300, 5)).astype("f4"), tmp_path, rng), rng)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_row(kind, tmp_path, rng):
    path, values = stored_matrix(kind, (4500, 17), rng, tmp_path / "c")
    check_every_filter(Subject(tfckpt.open(path)["values"], list(range(4500)), values), rng)


def test_a_bias_changes_nothing_that_the_screen_keeps(tmp_path, rng):
    values = rng.normal(size=(20_000, 32)).astype(np.float32)
    array, queries = tfckpt.open(write_v2(tmp_path / "c", {"m": values}))["m"], values[:70]
    for bias in [1e7, -1e7, 1e-3, np.where(values[:, 0] > 0, -np.inf, 1)]:
        bias = np.float32(bias + rng.normal(size=20_000))
        bias[5] = np.nan
        many = array.top_k(queries, 5, bias=bias)
        few = [array.top_k(queries[i : i + 7], 5, bias=bias) for i in range(0, 70, 7)]
        np.testing.assert_array_equal(many[1], np.concatenate([rows for _, rows in few]))


def test_the_forms_of_exclude(prefix):
    tensor, queries = ckpt.CheckpointReader(prefix)["m"], np.ones([2, 4])
    ragged = tf.ragged.constant([[9, 7], [8]])
    for lists in [ragged, ragged.to_tensor(-1), ragged.to_sparse(), [{9, 7}, {8}], [(9, 7), [8]]]:
        assert tensor.top_k(queries, 2, exclude=lists)[1].numpy().tolist() == [[8, 6], [9, 7]]
    search = tf.function(lambda seen: tensor.top_k(queries[None], 1, exclude=seen)[1])
    assert search(ragged[tf.newaxis]).numpy().tolist() == [[[8], [9]]]
    assert tensor.top_k(queries, 1, exclude=[[9]])[1].numpy().tolist() == [[8], [8]]
    assert tensor.top_k(queries, 1, exclude=[[], []])[1].numpy().tolist() == [[9], [9]]
    assert tensor.top_k(queries[0], 1, exclude={9}, allow=range(9))[1].numpy().tolist() == [8]


@pytest.mark.parametrize("opener", [tfckpt.open_table, lambda path: ckpt.load_table(path, 0)])
@pytest.mark.parametrize("keys", [[5, -1], ["a", ""]])
def test_padding_is_no_key(opener, keys, tmp_path):
    stored = np.array([key.encode() for key in keys], object) if "a" in keys else np.array(keys)
    source = write_v2(tmp_path / "c", {"k": stored, "v": np.float32([[1], [2]])})
    ckpt.pack(ckpt.CheckpointInitializer(source, "k", "v"), tmp_path / "p")
    table = opener(tmp_path / "p")
    assert np.asarray(table.top_k([[1]], 1, exclude=[keys[1:]])[0]).tolist() == [[2]]
    assert np.asarray(table.top_k([[1]] * 2, 1, exclude=[keys[1:], []])[0]).tolist() == [[1], [2]]


@both_faces
def test_missing_results_come_after_nan(face, tmp_path):
    rows = face.open(write_v2(tmp_path / "c", {"m": np.float32([[np.nan], [1], [2]])}))["m"]
    scores, best = map(np.asarray, rows.top_k([0], 4, "l2", allow=[0, 2]))
    np.testing.assert_equal([scores, best], [[4, np.nan, np.inf, np.inf], [2, 0, -1, -1]])
    assert np.asarray(rows.top_k([0], 1, allow=[])[1]).tolist() == [-1]


@both_faces
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": [1, 2]}, r"ids\[:, None\] for one id each"),
        ({"exclude": [[1]] * 3}, "3 lists, but there are 2 queries"),
        ({"allow": [True] * 9}, "each of the 10 rows, but has 9"),
        ({"allow": [[1], [2]]}, "one vector for all queries"),
        ({"bias": np.ones(11)}, "each of the 10 rows, but has 11"),
        ({"bias": np.ones((2, 5))}, "one vector for all queries"),
        ({"bias": np.ones(10), "metric": "l2"}, "only to the metric"),
    ],
)
def test_bad_filters(face, options, message, prefix):
    with pytest.raises(face.bad_argument, match=message):
        face.open(prefix)["m"].top_k(np.ones([2, 4]), 1, **options)


def test_a_short_list_reads_only_its_rows(remote, rng):
    write_v2(remote.directory / "c", {"m": rng.normal(size=(40_000, 64)).astype(np.float32)})
    tensor = ckpt.CheckpointReader(remote.url("c"), verify=False)["m"]
    before = remote.count("bytes_read")
    assert set(tensor.top_k(np.ones(64), 2, allow=[7, 30_000])[1].numpy()) == {7, 30_000}
    assert remote.count("bytes_read") - before < 100_000


def test_a_table_that_leaves_rows_out(prefix):
    table = ckpt.StaticHashTable(
        ckpt.CheckpointInitializer(prefix, "words", "m", ignore_keys=["w1"]), 0
    )
    third = table.export()[0] == "w3"
    assert plain(table.top_k(np.ones(4), 2, allow=third)[1]).tolist() == ["w3", ""]
    assert plain(table.top_k(np.zeros(4), 1, bias=tf.cast(third, "float32"))[1]).tolist() == ["w3"]
    assert plain(table.top_k(np.ones(4), 1, allow=["w1"])[1]).tolist() == [""]


@pytest.mark.parametrize("base", [True, False])
def test_rows_on_several_devices(base, prefix, matrix, rng):
    stored = ckpt.CheckpointReader(prefix)["m"] if base else None
    embedding = ckpt.MutableEmbedding(stored, dim=4, optimizer="sgd", devices=["CPU:0"] * 3)
    embedding.assign([4, 20, -7, 33, 2], rng.normal(size=(5, 4)))
    embedding.remove([5, 33])
    keys = embedding.keys().numpy().tolist()
    assert sorted(keys) == sorted({*range(10 * base), 4, 20, -7, 2} - {5})
    check_every_filter(Subject(embedding, keys, embedding.lookup(keys).numpy()), rng)


@pytest.mark.parametrize("mapped", [False, True])
def test_an_export_searches_with_stock_ops(mapped, tmp_path, rng, monkeypatch):
    monkeypatch.setattr(
        sys.modules["tensorflow_ckpt_ops._shipping.stock_search"], "_BLOCK_VALUES", 99
    )
    kinds = ["tensor", "int32_table", "keyed_layer", "json_layer", "mutable", "variable"]
    values = rng.normal(size=(64, 4)).astype(np.float32)
    queries, cases = values[:3] + 0.1, []
    for kind, metric in zip(kinds, itertools.cycle(METRICS)):
        rows = subject(kind, values, tmp_path / kind, rng)
        mixtures = list(filters_for(rows, queries, metric, rng))
        cases += [(rows, metric, mixtures[i]) for i in (0, -1, -5 if metric == "dot" else -4)]
        cases.append((rows, "dot", {"bias": rng.normal(0, 3, len(rows.keys))}))

    def search(given):
        found = [rows.searched.top_k(given, 6, metric, **how) for rows, metric, how in cases]
        return {f"{n}_{part}": each[part] for n, each in enumerate(found) for part in (0, 1)}

    class Searcher(keras.Model):
        call = staticmethod(search)

    signature = [tf.TensorSpec([None, 4], name="queries")]
    place = tmp_path / "e"
    ckpt.export_stock(
        Searcher(), place, input_signature=signature, mapped_at=place if mapped else None
    )
    exported = tf.saved_model.load(place)
    answers = exported.serve(queries)
    for n, (rows, metric, how) in enumerate(cases):
        assert (
            rows.compare([answers[f"{n}_{part}"] for part in (0, 1)], queries, 6, metric, **how)
            == 1
        )


def test_a_server_without_the_plugin_searches(tmp_path):
    values = np.float32([[1, 0], [np.nan, 0], [1, 0], [0, 3], [-np.inf, 0]])
    layer = ckpt.layers.CheckpointEmbedding(write_v2(tmp_path / "c", {"m": values}))

    class Searcher(keras.Model):
        def call(self, inputs):
            scores, rows = layer.top_k(inputs["queries"], 5, exclude=inputs["seen"])
            return {"scores": scores, "rows": rows}

    inputs = {"queries": np.float32([[1, 1], [1, 0]]), "seen": np.array([[3, -1], [-1, -1]])}
    signature = {name: tf.TensorSpec([None, 2], x.dtype, name) for name, x in inputs.items()}
    ckpt.export_stock(Searcher(), tmp_path / "e", input_signature=[signature])
    answers, _ = served(tmp_path / "e", inputs)
    assert answers["rows"].reshape(2, 5).tolist() == [[0, 2, 4, 1, -1], [0, 2, 3, 4, 1]]
    np.testing.assert_equal(answers["scores"], Searcher().call(inputs)["scores"].numpy().ravel())


@pytest.mark.parametrize("change", ["enable_lora", "quantize"])
def test_a_layer_whose_vectors_are_not_its_rows_refuses(change):
    with ckpt.on_disk():
        (layer := keras.layers.Embedding(9, 4)).build()
    getattr(layer, change)(2 if change == "enable_lora" else "int8")
    with pytest.raises(ValueError, match="quantized or has LoRA"):
        layer.top_k(np.ones(4), 1)


@keras.saving.register_keras_serializable("test_filters")
class Retrieval(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.users, self.items = keras.layers.Embedding(9, 4), keras.layers.Embedding(50, 4)

    def call(self, users):
        own = tf.cast(users[:, None], tf.int64)
        return self.items.top_k(self.users(users), 3, exclude=own)[1]


@pytest.mark.parametrize("on_disk", [None, True])
def test_a_model_searches_wherever_its_tables_lie(tmp_path, on_disk):
    with ckpt.on_disk():
        (made := Retrieval())(users := np.arange(9))
    made.save(tmp_path / "m.keras")
    scores = np.asarray(made.users.embeddings) @ np.asarray(made.items.embeddings).T
    scores[users, users] = -np.inf
    model = ckpt.load_model(tmp_path / "m.keras", on_disk)
    assert bool(ckpt.tables(model)) == bool(on_disk)
    ckpt.publish(model, tmp_path / "v")
    ckpt.export_stock(model, tmp_path / "e", input_signature=[tf.TensorSpec([None], tf.int64)])
    exported = tf.saved_model.load(tmp_path / "e")
    with ckpt.follow(tmp_path / "v", None) as live:
        for call in (made, model.predict, live, exported.serve):
            np.testing.assert_array_equal(call(users), np.argsort(-scores)[:, :3])

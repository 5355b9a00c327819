"""Each call of a followed model sees one version, and none waits for the next."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support import zoo
from support.environment import holds_on, run_python
from support.versions import EVERYONE, TRACES, assert_answers_as, batch, shop, train


def wait_for(live, version):
    deadline = time.monotonic() + 60
    while live.version != version and time.monotonic() < deadline:
        time.sleep(0.01)
    assert live.version == version, live.last_error


def test_calls_from_many_threads_never_see_a_mixture(tmp_path):
    inputs, stop = batch(0, 64)[0], threading.Event()
    answers = {ckpt.publish(model := train(shop(), 0), tmp_path): model(inputs)}

    def call():
        seen = []
        while not stop.is_set():
            seen.append(live(inputs).numpy())
        return seen

    with ckpt.follow(tmp_path, 0.005) as live, ThreadPoolExecutor(3) as threads:
        callers = [threads.submit(call) for _ in range(3)]
        try:
            for seed in range(1, 10):
                if seed == 5:
                    ckpt.add_tokens(model.lookup, ["odd"], model.words)
                number = ckpt.publish(train(model, seed, size=99), tmp_path, keep=1)
                answers[number] = model(inputs)
                wait_for(live, number)
        finally:
            stop.set()
    for caller in callers:
        gaps = np.abs(np.array(caller.result())[:, None] - list(answers.values())).max((2, 3))
        assert gaps.min(1).max() < 1e-5
        assert (np.diff(versions := gaps.argmin(1)) >= 0).all()
        assert len(set(versions)) > 5


def test_it_traces_again_only_for_another_config(tmp_path):
    ckpt.publish(model := train(shop(), 0), tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        live(EVERYONE)
        for seed in range(1, 8):
            model.optimizer.learning_rate = model.users.embeddings._own.given.learning_rate = (
                0.1 / seed
            )
            if seed == 4:
                ckpt.add_rows(model.items, 1)
            ckpt.publish(train(model, seed), tmp_path)
            before = len(TRACES)
            live.refresh()
            assert (len(TRACES) > before) == (seed == 4)
            before = len(TRACES)
            assert_answers_as(live, model)
            assert len(TRACES) == before


def test_weights_that_a_layer_turns_into_constants_switch_too(tmp_path):
    model = keras.Sequential([keras.Input([1]), scaling := keras.layers.Normalization()])
    scaling.adapt(np.float32([[0], [2]])), ckpt.publish(model, tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        for mean in (1, 5, 5, 9):
            scaling.adapt(np.float32([[mean - 1], [mean + 1]])), ckpt.publish(model, tmp_path)
            live.refresh()
            assert live([[10.0]]).numpy() == pytest.approx(10 - mean)


def test_a_pinned_model_stays_one_version(tmp_path):
    ckpt.publish(model := train(shop(), 0), tmp_path)
    with ckpt.follow(tmp_path, None) as live, live.pinned() as pinned:
        before = model(EVERYONE)
        for seed in (1, 2, 3):
            assert ckpt.publish(train(model, seed), tmp_path, keep=1) == live.refresh()
            assert_answers_as(live, model)
            assert_answers_as(pinned, before)
        assert ckpt.stats(pinned)["version"] == 1


@zoo.saveable
class Slow(keras.layers.Identity):
    loading, may_load = threading.Event(), threading.Event()

    def load_own_variables(self, store):
        Slow.loading.set(), Slow.may_load.wait()


def test_a_call_does_not_wait_for_a_version_that_is_being_prepared(tmp_path):
    Slow.may_load.set()
    ckpt.publish(model := keras.Sequential([keras.Input([]), Slow()]), tmp_path)
    with ckpt.follow(tmp_path, 0.01) as live:
        Slow.may_load.clear(), Slow.loading.clear(), ckpt.publish(model, tmp_path)
        assert Slow.loading.wait(60)
        assert (live([2.0]).numpy(), live.version, ckpt.stats(live)["version"]) == ([2], 1, 1)
        Slow.may_load.set()
        wait_for(live, 2)


def test_old_files_are_let_go(tmp_path):
    ckpt.publish(model := train(shop(), 0, size=900), tmp_path)
    gc.disable()
    try:
        with ckpt.follow(tmp_path, None) as live:
            for seed in (1, 2):
                ckpt.publish(train(model, seed, size=900), tmp_path), live.refresh(), live(EVERYONE)
            assert holds_on(tmp_path / "ckpt-data/00000003") > 0
            assert holds_on(tmp_path / "ckpt-data/00000001") == 0
    finally:
        gc.enable()
    assert holds_on(tmp_path / "ckpt-data") == 0
    with pytest.raises(ValueError, match="closed"):
        live(EVERYONE)


def test_a_traced_function_cannot_hold_on_to_a_version(tmp_path):
    ckpt.publish(shop(), tmp_path)
    with ckpt.follow(tmp_path) as live, pytest.raises(ValueError, match="for ever"):
        tf.function(lambda inputs: live(inputs))(EVERYONE)


def test_a_program_may_end_while_it_follows(tmp_path):
    ckpt.publish(
        keras.Sequential([keras.Input([]), keras.layers.Embedding(3, 1, "ones")]), tmp_path
    )
    code = """
    import sys, tensorflow_ckpt_ops as ckpt
    live = ckpt.follow(sys.argv[1], 1e-6)
    print(live([1]).numpy())
    """
    assert run_python(code, tmp_path) == "[[1.]]\n"


def test_stats(tmp_path, prefix):
    model = train(shop(tenure={"capacity": 5}), 1)
    users, counts = len(set(batch(1)[0]["user"].numpy())), ckpt.stats(model.users)
    assert (counts["version"], counts["rows"], counts["evictions"]) == (None, 5, users - 5)
    assert counts["memory_bytes"] > counts["spilled_bytes"] == 0
    ckpt.publish(model, tmp_path / "v")
    inputs = {"user": ["?", "?"], "item": [1, 2], "word": ["new", "?"]}
    with ckpt.follow(tmp_path / "v", None) as live:
        for _ in range(3):
            live(inputs), ckpt.publish(model, tmp_path / "v"), live.refresh()
        counts = ckpt.stats(live)
    expected = {"version": 4, "rows": 408, "changed_rows": 0, "lookups": 18, "unknown_keys": 9}
    assert {name: counts[name] for name in expected} == expected
    assert 0 <= counts["age_seconds"] < 60

    layer = ckpt.layers.CheckpointEmbedding(prefix, "m", keys="words", combiner="sum")
    layer([["w1", "w2", "?"]])
    with pytest.raises(tf.errors.NotFoundError):
        layer.reload(tmp_path / "nothing")
    counts = ckpt.stats(layer)
    assert [counts[name] for name in ("lookups", "unknown_keys", "failed_reloads")] == [3, 1, 1]
    spilling = ckpt.MutableEmbedding(dim=64, optimizer="sgd", memory_limit=0)
    spilling.assign(range(1000), np.ones((1000, 64)))
    assert ckpt.stats(spilling)["spilled_bytes"] > 256_000


def test_calls_take_any_form_that_keras_does(tmp_path):
    first, second = keras.Input([]), keras.Input([])
    ckpt.publish(keras.Model([first, second], first + 2 * second), tmp_path)
    with ckpt.follow(tmp_path) as live:
        assert live([[1.0], [2.0]]) == live([[1.0], [2.0]], training=False) == 5
        assert live([np.ones(3), np.ones(3)]).numpy().tolist() == [3, 3, 3]


@keras.saving.register_keras_serializable("test_follow")
class NeedsSizes(keras.Model):
    def __init__(self, axis=None, **kwargs):
        super().__init__(**kwargs)
        self.axis, self.rows = axis, keras.layers.Embedding(9, 1, "ones")

    def call(self, ids):
        TRACES.append(1)
        return self.rows(ids) * (1.0 if self.axis is None else float(ids.shape[self.axis]))

    def get_config(self):
        return {"axis": self.axis}


@pytest.mark.parametrize("axis", [None, 0, -1])
def test_no_call_decides_what_later_ones_may_be(tmp_path, axis):
    inputs = [np.ones(shape, int) for shape in [(2,), (2, 1), (1, 3), (3, 3), (4, 2), (5,), (2, 1)]]
    (model := NeedsSizes(axis))(inputs[0])
    expected = [model(ids) for ids in inputs]
    ckpt.publish(model, tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        for turn in range(4):
            TRACES.clear()
            for ids, answer in zip(inputs, expected, strict=True):
                np.testing.assert_array_equal(live(ids), answer)
            assert turn < 2 or not TRACES
            ckpt.publish(model, tmp_path), live.refresh()
            assert live.last_error is None


def test_a_rank_that_keras_adjusts_spoils_no_later_call(tmp_path):
    model = keras.Sequential([keras.Input([1], dtype="int32"), keras.layers.Embedding(9, 2)])
    ckpt.publish(model, tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        for ids in ([1, 2], [[1], [2]], [[3]], [4]):
            np.testing.assert_array_equal(live(ids), model(np.array(ids)))

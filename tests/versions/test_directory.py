"""A directory of versions under kills, full disks, rivals, rollbacks and copies."""

import gc
import json
import multiprocessing
import resource
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.environment import run_python
from support.kills import assert_old_then_new, leftovers, states_during
from support.versions import EVERYONE, assert_answers_as, files_of, shop, size_of, train
from support.writers import flip
from tfckpt._versions import Directory

RIVAL = tf.errors.FailedPreconditionError


def keyed(**options):
    layer = ckpt.layers.TrainableEmbedding(optimizer="adam", dim=32, **options)
    return keras.Sequential([keras.Input([], dtype="int64"), layer]), layer.embedding


def test_a_kill_at_any_step_leaves_whole_versions(tmp_path):
    setup = """
    layer = ckpt.layers.TrainableEmbedding(optimizer="sgd", dim=1)
    model = keras.Sequential([keras.Input([], dtype="int64"), layer, keras.layers.Dense(1)])
    def change(value):
        layer.embedding.assign([1], [[value]]), model.layers[1].kernel.assign([[value]])
    change(1.0), ckpt.publish(model, "v"), change(2.0)
    """
    (tmp_path / "run").mkdir()
    states = states_during(tmp_path / "run", setup, "ckpt.publish(model, 'v', keep=1)")
    answers = []
    for state in states:
        answers.append(float((model := ckpt.load_model(state / "v"))(np.array([1]))[0, 0]))
        ckpt.publish(model, state / "v", keep=1)
        needed = Directory.at(str(state / "v")).manifest().files
        assert {path.name for path in (state / "v/ckpt-data").iterdir()} == set(needed)
        assert not leftovers(state / "v")
    assert_old_then_new(answers, 1, 4)


def test_a_full_disk_loses_no_change(tmp_path):
    ckpt.publish(model := train(shop(), 1), tmp_path)
    before, listing = model(EVERYONE), sorted(tmp_path.rglob("*"))
    train(model, 2, size=100)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for most in (10, 1000, 3000, 5000):
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, limits[1]))
        try:
            with pytest.raises((OSError, tf.errors.OpError), match="too large"):
                ckpt.publish(model, tmp_path)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert sorted(tmp_path.rglob("*")) == listing
    assert_answers_as(ckpt.load_model(tmp_path), before)
    assert ckpt.publish(model, tmp_path) == 2
    assert_answers_as(ckpt.load_model(tmp_path), model)


def test_a_second_publisher_is_refused(tmp_path):
    ckpt.publish(first := keyed()[0], tmp_path)
    with pytest.raises(RIVAL, match="another model of this process"):
        ckpt.publish(keyed()[0], tmp_path)
    code = """
    import sys, tensorflow_ckpt_ops as ckpt
    try:
        print(ckpt.publish(ckpt.load_model(sys.argv[1]), sys.argv[1]))
    except Exception as error:
        print(error)
    """
    assert "a process that is still running" in run_python(code, tmp_path)
    stale, heir = ckpt.load_model(tmp_path), ckpt.load_model(tmp_path)
    assert ckpt.publish(heir, tmp_path) == 2
    for model in (first, stale):
        with pytest.raises(RIVAL, match="written version 2 since"):
            ckpt.publish(model, tmp_path)
    assert ckpt.publish(heir, tmp_path) == 3
    context = multiprocessing.get_context("fork")
    (child := context.Process(target=(ended := context.Event()).wait)).start()
    del heir
    gc.collect()
    try:
        assert run_python(code, tmp_path) == "4\n"
    finally:
        ended.set(), child.join()
    assert ckpt.publish(keyed()[0], tmp_path) == 5


def test_rollback(tmp_path):
    model, answers = train(shop(), 0, size=900), {}
    for seed in range(4):
        answers |= {ckpt.publish(train(model, seed), tmp_path, keep=3): model(EVERYONE)}
    with pytest.raises(tf.errors.NotFoundError, match=r"no version 1; it has \[2, 3, 4\]"):
        ckpt.rollback(tmp_path, 1)
    with ckpt.follow(tmp_path, None) as live:
        ckpt.rollback(tmp_path, 2)
        assert live.refresh() == 2
        assert_answers_as(live, answers[2])
        assert_answers_as(ckpt.load_model(tmp_path, version=4), answers[4])
        assert_answers_as(model := ckpt.load_model(tmp_path), answers[2])
        assert ckpt.publish(train(model, 9), tmp_path, keep=1) == live.refresh() == 5
        assert_answers_as(live, model)
    assert sorted((tmp_path / "ckpt-data").iterdir()) == files_of(tmp_path, 5)


def test_only_our_files_are_deleted_and_a_lost_one_is_written_again(tmp_path):
    ckpt.publish(model := train(shop(), 1, size=900), tmp_path)
    theirs = [tmp_path / "version-1.json", tmp_path / "ckpt-data" / "notes.txt"]
    for path in theirs:
        path.write_text("mine")
    next(path for path in files_of(tmp_path, 1) if "whole" in path.name).unlink()
    ckpt.publish(train(model, 2), tmp_path, keep=1)
    assert_answers_as(ckpt.load_model(tmp_path), model)
    assert all(path.exists() for path in theirs)
    shutil.rmtree(tmp_path)
    assert ckpt.publish(model, tmp_path) == 1


def test_a_mirror_may_get_the_files_in_any_order(tmp_path, rng):
    source, mirror = tmp_path / "source", tmp_path / "mirror"
    answers = {ckpt.publish(model := train(shop(), 0, size=900), source): model(EVERYONE)}
    with ckpt.follow(shutil.copytree(source, mirror), None) as live:
        for seed in (1, 3):
            for each in (seed, seed + 1):
                answers |= {ckpt.publish(train(model, each), source): model(EVERYONE)}
            hidden = shutil.move(source, tmp_path / "hidden")
            names = [path.relative_to(hidden) for path in hidden.rglob("*.*")]
            for name in rng.permutation([name for name in names if not (mirror / name).exists()]):
                data = (hidden / name).read_bytes()
                for part in (data[: len(data) // 2], data):
                    (mirror / name).write_bytes(part)
                    assert_answers_as(live, answers[live.refresh()])
            assert (live.version, live.last_error) == (seed + 2, None)
            shutil.move(hidden, source)


def test_a_flipped_bit_in_any_file_is_never_served(tmp_path):
    ckpt.publish(model := train(shop(), 0, size=900), tmp_path)
    with ckpt.follow(tmp_path, None) as live:
        before = model(EVERYONE)
        ckpt.add_tokens(model.lookup, ["odd"], model.words)
        ckpt.publish(train(model, 1), tmp_path)
        files = Directory.at(str(tmp_path)).manifest().files
        served = [path for path in files_of(tmp_path, 2) if not files[path.name]["trains"]]
        for path in [*served, tmp_path / "version-00000002.json"]:
            whole = path.read_bytes()
            path.write_bytes(bytes(byte ^ 1 for byte in whole))
            assert live.refresh() == 1
            assert live.last_error is not None
            if "table0" in path.name:
                assert isinstance(live.last_error, tf.errors.DataLossError)
                assert ckpt.follow(tmp_path, None).version == 1
            assert_answers_as(live, before)
            path.write_bytes(whole)
        flip(tmp_path / "version-00000002.json", whole.index(b'"step": ') + 8)
        with pytest.raises(tf.errors.DataLossError, match="damaged"):
            ckpt.load_model(tmp_path)
        path.write_bytes(whole)
        for path in (tmp_path / "ckpt-data" / name for name in files if files[name]["trains"]):
            path.unlink()
        assert (live.refresh(), live.last_error) == (2, None)
        assert_answers_as(live, model)
        assert ckpt.stats(live)["failed_reloads"] > 3
    with pytest.raises(tf.errors.DataLossError, match=r"half copied: ckpt-data/.* is missing"):
        ckpt.load_model(tmp_path)


def test_a_later_format_says_so(tmp_path):
    ckpt.publish(keyed()[0], tmp_path)
    path = tmp_path / "version-00000001.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 2}))
    with pytest.raises(ValueError, match=r"has format 2.*upgrade"):
        ckpt.load_model(tmp_path)


@pytest.mark.parametrize("is_remote", [False, True])
def test_a_deleted_version_goes_on_serving_and_training(is_remote, tmp_path, remote):
    path = remote.url("v") if is_remote else tmp_path / "v"
    ckpt.publish(model := train(shop(), 0, size=900), path)
    ckpt.publish(train(model, 1), path)
    with ckpt.follow(path, None) as live:
        loaded, before = ckpt.load_model(path), model(EVERYONE)
        for seed in range(2, 4):
            ckpt.publish(train(loaded, seed, size=900), path, keep=1), train(model, seed, size=900)
        assert not [path for path in files_of(tmp_path / "v", 1) if "table" in path.name]
        assert_answers_as(live, before)
        assert live.refresh() == 4
        assert_answers_as(live, model)
        assert_answers_as(loaded, model)


def test_a_remote_failure_at_any_request_loses_nothing(tmp_path, remote):
    ckpt.publish((pair := keyed())[0], remote.url())
    (model, table), keys, failures = pair, np.arange(40), 0
    table.apply_gradients(keys, np.ones((40, 32)))
    for after in range(0, 400, 7):
        table.apply_gradients(keys[after % 40 :][:2], np.ones((len(keys[after % 40 :][:2]), 32)))
        remote.fail(after=after)
        try:
            ckpt.publish(model, remote.url(), keep=2)
        except (OSError, tf.errors.OpError):
            failures += 1
            remote.reset()
            ckpt.publish(model, remote.url(), keep=2)
        remote.reset()
        np.testing.assert_array_equal(ckpt.load_model(tmp_path)(keys), model(keys))
    assert failures > 10


def test_the_directory_stays_within_three_versions(tmp_path):
    (model, table), sizes = keyed(capacity=2000), []
    for version in range(40):
        keys = np.arange(2000) if version == 0 else 1800 + 200 * version + np.arange(200)
        table.apply_gradients(keys, np.ones((len(keys), 32)))
        ckpt.publish(model, tmp_path)
        sizes.append(size_of(tmp_path))
    assert max(sizes) < 3 * sizes[0]
    served = ckpt.load_model(tmp_path).layers[0].embedding
    assert sorted(served.keys()) == list(range(keys[-1] - 1999, keys[-1] + 1))

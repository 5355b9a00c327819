"""The command on versions, deltas and tables with keys."""

import numpy as np
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.versions import files_of, shop, train
from support.writers import flip


def test_versions_and_verify(cli, tmp_path):
    model = train(shop(), 0, size=900)
    for seed in range(3):
        model.users.embedding.assign(["a", "b"][:seed], np.ones((seed, 8)))
        ckpt.publish(model, tmp_path)
    ckpt.rollback(tmp_path, 2)
    listed = cli("versions", tmp_path, "--json")["versions"]
    facts = [
        [each[name] for name in ("version", "step", "changed_rows", "current")] for each in listed
    ]
    assert facts[1:] == [[2, 1, 1, True], [3, 1, 2, False]]
    assert listed[2]["written_bytes"] == sum(path.stat().st_size for path in files_of(tmp_path, 3))
    assert cli("versions", tmp_path).splitlines()[1].endswith("\t1\tcurrent")
    assert cli("verify", tmp_path) == cli("verify", tmp_path, "--finite") == "OK: 3 versions\n"
    assert "`tfckpt versions`" in cli("ls", tmp_path, code=2)
    assert "has no version" in cli("versions", tmp_path / "ckpt-data", code=2)
    for path in files_of(tmp_path, 2):
        flip(path, 0)
        damaged = [each["name"] for each in cli("verify", tmp_path, "--json", code=1)["damaged"]]
        assert damaged == ["version 2", "version 3"][: 1 + ("table" in path.name)]
        flip(path, 0)
    path.unlink()
    assert "is missing" in cli("versions", tmp_path, code=1)


def test_a_delta_is_listed_with_its_base_and_compared_by_key(cli, tmp_path):
    for name, order in [("base", [0, 1, 2]), ("turned", [2, 0, 1])]:
        pairs = np.array(["a", "b", "c"])[order], np.float32([[1, 1], [2, 2], [3, 3]])[order]
        ckpt.pack(tf.lookup.KeyValueTensorInitializer(*pairs), tmp_path / name)
    table = ckpt.MutableEmbedding(tmp_path / "base", optimizer="sgd")
    table.remove(["a"]), table.assign(["c", "d", "e\n"], [[3, 3.5], [0, 0], [0, 0]])
    delta = table.save(tmp_path / "delta")
    size = sum(path.stat().st_size for path in tmp_path.glob("delta.*"))
    assert cli("ls", delta, "--json")["delta"]["bytes"] == size
    assert f"over {tmp_path}/base.index: 1 changed, 2 added and 1 removed rows" in cli("ls", delta)
    assert cli("diff", tmp_path / "base", tmp_path / "turned") == "No differences in 3 keys\n"
    found = cli("diff", tmp_path / "turned", delta, "--json", code=1)
    changes = [sorted(found[kind][0]["examples"]) for kind in ("added", "removed", "changed")]
    assert (changes, found["changed"][0]["max_difference"]) == ([["d", "e\n"], ["a"], ["c"]], 0.5)
    text = cli("diff", tmp_path / "turned", delta, "--atol", 1, code=1)
    assert text.splitlines()[1:] == ["removed\tvalues\t1 key, such as 'a'", "2 added, 1 removed"]

"""A layer keeps every kind of vocabulary through configs, archives and exports."""

import gc
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import tensorflow_ckpt_ops as ckpt
from support.values import assert_same
from tensorflow_ckpt_ops.layers import CheckpointEmbedding, VocabularyLookup

TOKENS = tf.constant([["w1", "w2", "?", ""]])


@pytest.mark.parametrize("copy_on_save", [True, False])
def test_round_trips(copy_on_save, prefix, tmp_path):
    (file := tmp_path / "source/v.json").write_text('{"w2": 9, "w1": 4}')
    vocabularies = [
        file,
        {"w1": 3},
        ckpt.Vocabulary(["w2", b"\xff", "w1"], first_row=5, oov_token="w2"),
        ckpt.CheckpointReader(prefix)["words"],
    ]
    tokens, outputs = keras.Input([None], dtype="string"), []
    for vocabulary in vocabularies:
        options = {"vocabulary": vocabulary, "copy_on_save": copy_on_save}
        outputs.append(CheckpointEmbedding(prefix, "m", mask_token="", **options)(tokens))
        outputs.append(VocabularyLookup(**options)(tokens))
    model = keras.Model(tokens, outputs)
    expected, config = model(TOKENS), model.to_json()
    model.save(tmp_path / "m.keras"), model.export(tmp_path / "exported", verbose=False)
    del model, tokens, outputs
    gc.collect()
    results = [keras.models.model_from_json(config)(TOKENS)]
    if copy_on_save:
        shutil.rmtree(tmp_path / "source")
    exported = tf.saved_model.load(tmp_path / "exported")
    results += [keras.models.load_model(tmp_path / "m.keras")(TOKENS), exported.serve(TOKENS)]
    for result in results:
        for found, value in zip(result, expected, strict=True):
            assert_same(found, value)
    assert np.asarray(expected[5]).tolist() == [[7, 5, 5, 5]]

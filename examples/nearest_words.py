"""Prints a word's nearest neighbours in a pretrained embedding, which stays on disk.

    python examples/nearest_words.py king

The model is sentence-transformers/all-MiniLM-L6-v2 (Apache-2.0), from the Hugging Face hub.
"""

import argparse
import sys

import tensorflow as tf
from huggingface_hub import hf_hub_download

import tensorflow_ckpt_ops as ckpt

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TENSOR = "embeddings.word_embeddings.weight"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("word", nargs="?", default="king")
    word = parser.parse_args().word.lower()
    weights, vocabulary = (
        hf_hub_download(MODEL, name) for name in ("model.safetensors", "vocab.txt")
    )

    query = ckpt.layers.CheckpointEmbedding(weights, TENSOR, vocabulary=vocabulary)([word])[0]
    if not tf.reduce_any(query != 0):
        sys.exit(f"{word!r} is not one token of this model's vocabulary")
    direction = tf.math.l2_normalize(query)
    rows = ckpt.CheckpointDataset(weights, TENSOR, batch_size=4096)
    cosines = rows.map(
        lambda batch: tf.linalg.matvec(tf.math.l2_normalize(batch, axis=1), direction)
    )
    best = tf.math.top_k(tf.concat(list(cosines), 0), 9)

    words = ckpt.layers.VocabularyLookup(vocabulary, num_oov_indices=0, invert=True)(best.indices)
    for neighbour, cosine in zip(words.numpy()[1:], best.values.numpy()[1:], strict=True):
        print(f"{cosine:.3f}  {neighbour.decode()}")


if __name__ == "__main__":
    main()

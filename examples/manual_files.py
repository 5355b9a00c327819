"""Writes the files that the manual's examples read into the current folder."""

import keras
import tensorflow as tf

# A Keras model, with a lookup layer and an embedding.
lookup = keras.layers.StringLookup(name="words")
lookup.adapt(["cat", "cat", "dog"])
vectors = keras.layers.Embedding(70_000, 64, name="vectors")
keras.Sequential([keras.Input([], dtype="string"), lookup, vectors]).save("trained.keras")

# A TensorFlow checkpoint of three words and their rows, and the same words as text.
words, embedding = ["cat", "dog", "fox"], tf.reshape(tf.range(12.0), [3, 4])
tf.train.Checkpoint(words=tf.Variable(words), embedding=tf.Variable(embedding)).write("./model")
tf.io.write_file("vocab.txt", "\n".join(words))

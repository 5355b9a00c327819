"""Saved Keras models, opened without loading their embeddings and vocabularies."""

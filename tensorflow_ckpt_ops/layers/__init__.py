"""Keras 3 layers that serve embeddings and vocabularies from disk."""

from tensorflow_ckpt_ops.layers._embedding import CheckpointEmbedding
from tensorflow_ckpt_ops.layers._lookup import VocabularyLookup

__all__ = ["CheckpointEmbedding", "VocabularyLookup"]

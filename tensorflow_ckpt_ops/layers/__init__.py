"""Keras 3 layers that serve and train embeddings and vocabularies that stay on disk."""

from tensorflow_ckpt_ops.layers._embedding import CheckpointEmbedding
from tensorflow_ckpt_ops.layers._lookup import VocabularyLookup
from tensorflow_ckpt_ops.layers._trainable import TrainableEmbedding

__all__ = ["CheckpointEmbedding", "TrainableEmbedding", "VocabularyLookup"]

"""Open checkpoints, and tensors that stay on disk."""

"""New files from stored tensors."""

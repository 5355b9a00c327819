"""Pooling, searching and reloading, which tensors, tables and layers share."""

"""Joins Keras at the variable: its reads, its optimizers' steps, its saves and its loads."""

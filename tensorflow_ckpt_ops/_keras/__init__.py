"""Joins Keras: its saves and loads."""

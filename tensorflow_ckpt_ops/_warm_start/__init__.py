"""Starts new variables from the values in an old checkpoint."""

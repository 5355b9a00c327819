"""Training the rows of a table that stays on disk."""

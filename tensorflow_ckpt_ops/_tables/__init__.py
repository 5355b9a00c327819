"""The lookup table and its initializers."""

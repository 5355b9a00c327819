"""The map from token to row, for layers, warm starts and packed tables."""

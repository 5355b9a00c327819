"""Where an object's data came from, and how it is saved and opened again."""

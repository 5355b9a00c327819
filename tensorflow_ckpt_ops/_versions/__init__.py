"""Publishing the versions of a model, and following them."""

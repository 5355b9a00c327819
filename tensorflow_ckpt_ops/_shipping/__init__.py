"""SavedModels of stock ops, for servers that cannot load the plugin."""

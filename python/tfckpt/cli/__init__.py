"""The `tfckpt` command. Each subcommand is a module with `EXAMPLE`, `add_arguments` and `run`."""

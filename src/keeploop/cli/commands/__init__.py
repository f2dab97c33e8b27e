"""The commands, grouped by task. `cli/main.py` says which module has which."""

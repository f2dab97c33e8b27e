"""The conditions that a keep must meet besides its gain. `pipeline.py` lists them in order."""

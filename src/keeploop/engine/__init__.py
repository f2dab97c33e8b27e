"""The steps of a campaign, the same for every workflow. Start reading at `trial.py`."""

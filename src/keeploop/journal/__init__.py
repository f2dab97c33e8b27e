"""The append-only record of a campaign: its file, its codec and its replay."""

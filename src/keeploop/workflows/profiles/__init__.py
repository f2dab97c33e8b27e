"""The workflow of `campaign autoresearch` with a profile: it improves a weighted mean of several axes."""

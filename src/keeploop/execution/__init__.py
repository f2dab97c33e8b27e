"""Screens queued candidates concurrently, in worktrees on this machine or on a Ray cluster."""

"""Runs the user's commands on a version of the code, and reads their numbers."""

"""Decides whether a candidate is better, and whether it may be kept."""

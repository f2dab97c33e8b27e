"""Rubric mode: improves prompt or skill files by scoring what a model without context generates from them."""

"""Detects the test suite in one directory, for each toolchain. `parsers/test_discovery.py` selects among them."""

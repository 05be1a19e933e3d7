"""Checks of reliability that are too long or too large for the test suite."""

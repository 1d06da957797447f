"""The version of the JSON that every result is written as."""

SCHEMA_VERSION = 1
"""Raised when a key is removed or changes its meaning. A new key leaves it as it is."""

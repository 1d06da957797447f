"""Frozen values that cross module borders. Nothing here imports the rest of the package."""

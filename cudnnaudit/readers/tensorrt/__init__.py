"""Reads what trtexec writes: its three JSON exports and its console log."""

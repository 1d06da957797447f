"""Replays single operations in a child process, and measures their fixes."""

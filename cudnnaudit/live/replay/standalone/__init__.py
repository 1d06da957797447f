"""Replays one operation. These modules import only torch and each other: scripts are made of their text."""

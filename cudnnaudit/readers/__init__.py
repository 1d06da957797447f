"""Bytes to model: opening and detection, then one module or package per format."""

"""Reads cuDNN API logs: bytes, then lines, records, calls and executions."""

"""Atomic writes, staging, and the manifest of the files that ecostudy has written."""
